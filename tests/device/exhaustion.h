#ifndef RDMUD_TESTS_DEVICE_EXHAUSTION_H
#define RDMUD_TESTS_DEVICE_EXHAUSTION_H

#include "tests/mpi/cases.h"

/* Uses every staging chunk and then every bounce buffer, in a ring under the BTL. It fails if one
 * of them has been lost. The ranks of `comm` must be the first ones of the job. */
void exhaust_staging(MPI_Comm comm);

#endif
