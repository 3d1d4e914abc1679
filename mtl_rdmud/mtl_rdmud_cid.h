/* The number by which an envelope names its communicator. All members know it without an exchange,
 * so a message may arrive before its communicator exists here. No process uses a number twice, so a
 * message that arrives after its communicator was freed matches nothing.
 *
 * It is Open MPI's CID, except for a communicator that was made from a group, as those of MPI
 * sessions are. There it is a short form of the extended CID.
 *
 * These functions need no context's lock, and the helper thread must not call them. */
#ifndef MTL_RDMUD_CID_H
#define MTL_RDMUD_CID_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

#include <string.h>

/* Gives a new communicator its number. The job ends if the launcher has repeated an id. */
void mtl_cid_assign(ompi_communicator_t *comm);

/* Call the first as a communicator is destroyed. The second is then true of its number. */
void mtl_cid_release(ompi_communicator_t *comm);
bool mtl_cid_is_released(uint32_t cid);

/* Forgets all numbers, at finalize. */
void mtl_cids_discard(void);

/* pml/cm leaves this pointer to the MTL. Its bytes hold the number itself, which saves a load. */
static inline uint32_t mtl_cid_of(const ompi_communicator_t *comm)
{
    uint32_t cid;
    memcpy(&cid, &comm->c_pml_comm, sizeof(cid));
    return cid;
}

#endif
