/* Makes a window report the accesses that were abandoned because a process failed.
 *
 * Fault: osc/rdma knows nothing of failed processes, and ignores the status with which a BTL
 * completes an access. It would wait for ever for one that is never completed, and would take one
 * that is completed with an error for a success.
 *
 * Releases: from 5.0 on, under `mpirun --with-ft ulfm`.
 *
 * Remedy: the BTL completes such an access, and rdmud wraps the window's functions that tell the
 * program of a completion. Once this process has lost an access, they return MPI_ERR_PROC_FAILED
 * for every window that includes a failed process. It is not enough to look at the target, because
 * osc/rdma reaches the locks of a whole host through one of its processes. */
#ifndef RDMUD_OSC_FAILURES_H
#define RDMUD_OSC_FAILURES_H

struct ompi_win_t;

/* Call this for each window that osc/rdma has made. */
void rdmud_osc_make_window_fault_tolerant(struct ompi_win_t *win);

/* Call this before completing an abandoned access. */
void rdmud_osc_note_lost_access(void);

#endif
