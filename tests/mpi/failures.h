/* The steps of a case in which a rank is killed. They exist if OMPI_HAVE_MPI_EXT_FTMPI does. */
#ifndef RDMUD_TESTS_MPI_FAILURES_H
#define RDMUD_TESTS_MPI_FAILURES_H

#include "tests/mpi/cases.h"

#if OMPI_MAJOR_VERSION >= 5
#    include <mpi-ext.h>
#endif

extern int victim;

void choose_victim(void);
void converse_with_victim(void);
/* Makes a window of `size` bytes on every rank, and locks them all. */
MPI_Win open_epoch(size_t size);
/* On the victim this never returns. */
void stop_victim(void);
void let_victim_die(void);
void expect_failure(int error, const char *what);
void meet_survivors(void);
MPI_Comm shrink_to_survivors(void);

#endif
