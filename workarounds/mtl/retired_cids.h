/* Keeps Open MPI from giving the CID of a freed communicator to a later one.
 *
 * Internal, in all releases: `ompi_mpi_communicators`, the table in which the members of a new
 * communicator seek an index that is free at all of them. That index becomes its CID.
 *
 * Fault, in all releases: MPI_Comm_free waits for no other rank, and frees the index at once. A
 * message that is still on its way, or not even sent, would then match in the next communicator.
 * So a placeholder takes the index for good, which costs one pointer in the table. */
#ifndef RDMUD_RETIRED_CIDS_H
#define RDMUD_RETIRED_CIDS_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

/* Call this from the communicator's destructor. It loses its index. */
void mtl_retire_cid(ompi_communicator_t *comm);

bool mtl_cid_is_retired(uint32_t index);

#endif
