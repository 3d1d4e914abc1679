/* Takes persistent buffered sends (MPI_Bsend_init) over from pml/cm.
 *
 * Fault: when pml/cm starts such a send, it points the request's convertor at the attached buffer
 * for good, so a second start would send stale bytes.
 *
 * Releases: rdmud does this on all of them.
 *
 * Remedy: a replacement for isend_init in the PML's table gives the request a mode that pml/cm
 * does not know. pml/cm passes it on untouched, and the MTL copies the data into the attached
 * buffer. */
#ifndef RDMUD_BUFFERED_SEND_H
#define RDMUD_BUFFERED_SEND_H

#include "mtl_rdmud/mtl_rdmud.h"

/* The mode in which such a send reaches the MTL, with its data still in the user's buffer. */
#define MTL_SEND_PERSISTENT_BUFFERED MCA_PML_BASE_SEND_SIZE

/* Puts its own isend_init into the PML. */
void mtl_buffered_offer(mca_pml_base_module_t *pml);

/* Packs the data into the attached buffer, and returns a request of its own for that copy, which
 * frees itself when finished. NULL if the buffer has no room. Needs no lock. */
mtl_request_t *mtl_buffered_copy(struct ompi_communicator_t *comm, const mtl_data_t *data);

#endif
