#include "mtl_rdmud/mtl_rdmud_peer.h"

#include "common_rdmud/directory.h"
#include "common_rdmud/messages.h"
#include "mtl_rdmud/mtl_rdmud_path.h"

void mtl_peers_discard(mtl_context_t *context)
{
    uint64_t name = 0;
    mtl_peer_t *peer = NULL;
    OPAL_HASH_TABLE_FOREACH(name, uint64, peer, &context->peers)
    {
        mtl_path_discard(peer);
        if (NULL != peer->shm) {
            rdmud_shm_detach(peer->shm);
            free(peer->shm);
        }
        free(peer);
    }
}

static rdmud_shm_peer_t *attach(mtl_context_t *context, const opal_proc_t *proc)
{
    rdmud_shm_address_t address;
    if (!context->base->has_shm || !rdmud_directory_find_shm(context->base, proc, &address)) {
        return NULL;
    }
    rdmud_shm_peer_t *shm = mtl_allocate(sizeof(*shm));
    char why_not[RDMUD_TEXT_SIZE];
    if (!rdmud_shm_attach(shm, &address, why_not)) {
        RDMUD_HELP("no-shared-memory", why_not);
        free(shm);
        return NULL;
    }
    rdmud_log(RDMUD_LOG_PEERS, "rank %u is reached through shared memory", proc->proc_name.vpid);
    return shm;
}

static rdmud_peer_t *connect_or_abort(mtl_context_t *context, const opal_proc_t *proc)
{
    rdmud_peer_t *network = rdmud_transport_connect(context->base, proc);
    if (NULL == network) {
        RDMUD_FATAL("mtl-unreachable", proc->proc_name.vpid);
    }
    return network;
}

static mtl_peer_t *create(mtl_context_t *context, const opal_proc_t *proc)
{
    mtl_peer_t *peer = mtl_allocate(sizeof(*peer));
    *peer = (mtl_peer_t){.context = context,
                         .name = rdmud_name_of(proc->proc_name),
                         .eager_limit = (uint32_t) mtl_params.shm_threshold};
    if (OPAL_SUCCESS != opal_hash_table_set_value_uint64(&context->peers, peer->name, peer)) {
        mtl_out_of_memory(sizeof(*peer));
    }
    if (proc == opal_proc_local_get()) {
        return peer;
    }
    peer->shm = attach(context, proc);
    if (NULL != peer->shm) {
        peer->eager_limit =
            RDMUD_MIN(peer->eager_limit, RDMUD_MIN(peer->shm->ring.bytes / 8,
                                                   peer->shm->ring.max_length - MTL_LONGEST_HEAD));
    } else {
        peer->network = connect_or_abort(context, proc);
        peer->eager_limit = (uint32_t) mtl_params.rendezvous_threshold;
    }
    return peer;
}

static mtl_peer_t *find(mtl_context_t *context, rdmud_name_t name)
{
    void *peer = NULL;
    return OPAL_SUCCESS == opal_hash_table_get_value_uint64(&context->peers, name, &peer) ? peer
                                                                                          : NULL;
}

mtl_peer_t *mtl_peer_add(mtl_context_t *context, ompi_proc_t *proc)
{
    mtl_peer_t *peer = find(context, rdmud_name_of(proc->super.proc_name));
    if (NULL == peer) {
        peer = create(context, &proc->super);
    }
    if (mtl_contexts == context) {
        proc->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_MTL] = peer;
    }
    return peer;
}

static const opal_proc_t *proc_named(rdmud_name_t name)
{
    const opal_proc_t *proc = rdmud_proc_of(name);
    if (NULL == proc) {
        RDMUD_FATAL("mtl-unreachable", (uint32_t) name);
    }
    return proc;
}

mtl_peer_t *mtl_peer_named(mtl_context_t *context, rdmud_name_t name)
{
    mtl_peer_t *peer = find(context, name);
    return NULL != peer ? peer : create(context, proc_named(name));
}

rdmud_peer_t *mtl_peer_network(mtl_peer_t *peer)
{
    if (NULL == peer->network) {
        peer->network = connect_or_abort(peer->context, proc_named(peer->name));
    }
    return peer->network;
}
