/* Sends: choosing between an eager message and a rendezvous. */
#ifndef MTL_RDMUD_SEND_H
#define MTL_RDMUD_SEND_H

#include "mtl_rdmud/mtl_rdmud_budget.h"
#include "mtl_rdmud/mtl_rdmud_cid.h"
#include "mtl_rdmud/mtl_rdmud_path.h"

enum {
    /* A program that only sends would never learn that it is throttled. So it polls whenever the
     * messages since its last poll could occupy this many bytes at their receivers. */
    MTL_BYTES_BETWEEN_POLLS = 512 << 10,
    MTL_BYTES_PER_ENVELOPE = 128,
};

/* Adds the sending functions to the module. */
void mtl_send_offer(mca_mtl_base_module_t *module);

/* The fast path for a send, while mtl_fast_path_is_open. It sends contiguous data eagerly if that
 * can be done at once, and otherwise returns false. */
static RDMUD_IN_LINE bool mtl_send_fast(ompi_communicator_t *comm, int destination, int tag,
                                        mtl_data_t data)
{
    mtl_peer_t *peer = *rdmud_proc_slot(ompi_comm_peer_lookup(comm, destination));
    if (RDMUD_UNLIKELY(NULL == peer || data.length > peer->eager_limit || mtl_peer_is_self(peer)
                       || mtl_budget_holds_back(peer))) {
        return false;
    }
    rdmud_envelope_t envelope = {mtl_cid_of(comm), comm->c_my_rank, tag};
    mtl_message_t message = {MTL_EAGER, {&envelope, sizeof(envelope)}, data};
    if (NULL == peer->shm) {
        /* The helper writes nothing that this touches outside the engine, so it needs no lock. */
        mtl_contexts->bytes_since_poll += MTL_BYTES_PER_ENVELOPE + data.length;
        return RDMUD_LIKELY(mtl_contexts->bytes_since_poll <= MTL_BYTES_BETWEEN_POLLS)
               && mtl_path_try_engine(peer, &message);
    }
    rdmud_lock(&mtl_contexts->lock);
    bool is_sent = mtl_path_try_ring(peer, &message);
    rdmud_unlock(&mtl_contexts->lock);
    return is_sent;
}

#endif
