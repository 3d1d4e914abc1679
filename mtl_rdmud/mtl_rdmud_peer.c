#include "mtl_rdmud/mtl_rdmud_peer.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/runtime/lifecycle.h"
#include "core/engine.h"
#include "mtl_rdmud/mtl_rdmud_path.h"

enum {
    PEERS_PER_SLAB = 8,
    EAGER_MESSAGES_PER_RING = 8, /* at least */
};

/* Peers are allocated in slabs, which saves malloc's overhead and lets finalize find them all. */
typedef struct mtl_slab {
    struct mtl_slab *next;
    size_t count;
    mtl_peer_t peers[PEERS_PER_SLAB];
} mtl_slab_t;

static void detach(mtl_neighbour_t *neighbour)
{
    mtl_path_discard(neighbour);
    rdmud_shm_detach(&neighbour->shm);
    free(neighbour);
}

void mtl_peers_discard(mtl_context_t *context)
{
    while (NULL != context->slabs) {
        mtl_slab_t *slab = context->slabs;
        for (const mtl_peer_t *peer = slab->peers; peer < slab->peers + slab->count; peer++) {
            if (NULL != peer->shm) {
                detach(mtl_neighbour_of(peer));
            }
        }
        context->slabs = slab->next;
        free(slab);
    }
}

static mtl_peer_t *allocate(mtl_context_t *context)
{
    if (NULL != context->vacant) {
        mtl_peer_t *peer = context->vacant;
        context->vacant = peer->next_throttled;
        return peer;
    }
    if (NULL == context->slabs || PEERS_PER_SLAB == context->slabs->count) {
        mtl_slab_t *slab = mtl_allocate(sizeof(*slab));
        *slab = (mtl_slab_t){.next = context->slabs};
        context->slabs = slab;
    }
    mtl_peer_t *peer = &context->slabs->peers[context->slabs->count++];
    peer->context = context;
    return peer;
}

static bool attach(mtl_peer_t *peer, const opal_proc_t *proc)
{
    const rdmud_context_t *base = peer->context->base;
    rdmud_shm_address_t address;
    if (!base->has_shm || !rdmud_directory_find_shm(base, proc, &address)) {
        return false;
    }
    mtl_neighbour_t *neighbour = mtl_allocate(sizeof(*neighbour));
    *neighbour = (mtl_neighbour_t){.name = rdmud_name_of(proc->proc_name), .peer = peer};
    char why_not[RDMUD_TEXT_SIZE];
    if (!rdmud_shm_attach(&neighbour->shm, &address, why_not)) {
        RDMUD_HELP("no-shared-memory", why_not);
        free(neighbour);
        return false;
    }
    rdmud_log(RDMUD_LOG_PEERS, "rank %u is reached through shared memory", proc->proc_name.vpid);
    peer->shm = &neighbour->shm;
    peer->eager_limit =
        RDMUD_MIN(peer->eager_limit, RDMUD_MIN(peer->shm->ring.bytes / EAGER_MESSAGES_PER_RING,
                                               peer->shm->ring.max_length - MTL_LONGEST_HEADER));
    return true;
}

size_t mtl_peers_least_eager_limit(void)
{
    const rdmud_context_t *base = rdmud_main_context();
    size_t limit = (size_t) mtl_params.rendezvous_threshold;
    if (base->has_shm) {
        limit = RDMUD_MIN(limit, (size_t) mtl_params.shm_threshold);
        limit = RDMUD_MIN(limit, base->shm.ring.bytes / EAGER_MESSAGES_PER_RING);
    }
    return limit;
}

static rdmud_peer_t *connect_or_abort(mtl_context_t *context, const opal_proc_t *proc)
{
    rdmud_peer_t *network = rdmud_transport_connect(context->base, proc);
    if (NULL == network) {
        RDMUD_FATAL("mtl-unreachable", proc->proc_name.vpid);
    }
    return network;
}

/* `network` is the engine's peer if that has been connected already, and otherwise NULL. */
static mtl_peer_t *create(mtl_context_t *context, const opal_proc_t *proc, rdmud_peer_t *network)
{
    mtl_peer_t *peer = allocate(context);
    peer->eager_limit = (uint32_t) mtl_params.shm_threshold;
    if (proc != opal_proc_local_get() && !attach(peer, proc)) {
        peer->network = NULL == network ? connect_or_abort(context, proc) : network;
        peer->eager_limit = (uint32_t) mtl_params.rendezvous_threshold;
        *rdmud_peer_user(peer->network) = peer;
    } else if (!rdmud_table_add(&context->local, rdmud_name_of(proc->proc_name), peer)) {
        mtl_out_of_memory(sizeof(*peer));
    }
    return peer;
}

mtl_peer_t *mtl_peer_find(mtl_context_t *context, rdmud_name_t name)
{
    mtl_peer_t *peer = rdmud_table_find(&context->local, name);
    if (NULL != peer) {
        return peer;
    }
    rdmud_context_t *base = context->base;
    rdmud_lock(&base->lock);
    rdmud_peer_t *network = NULL == base->engine ? NULL : rdmud_engine_find(base->engine, name);
    rdmud_unlock(&base->lock);
    return NULL == network ? NULL : *rdmud_peer_user(network);
}

mtl_peer_t *mtl_peer_add(mtl_context_t *context, ompi_proc_t *proc)
{
    rdmud_name_t name = rdmud_name_of(proc->super.proc_name);
    mtl_peer_t *peer = mtl_peer_find(context, name);
    rdmud_peer_t *network = NULL;
    if (NULL == peer && !OPAL_PROC_ON_LOCAL_NODE(proc->super.proc_flags)) {
        mtl_unlock(context); /* finding a route to a dead neighbour takes seconds */
        network = connect_or_abort(context, &proc->super);
        mtl_lock(context);
        peer = mtl_peer_find(context, name);
    }
    if (NULL == peer) {
        peer = create(context, &proc->super, network);
    }
    if (mtl_contexts == context) {
        *rdmud_proc_slot(proc) = peer;
    }
    return peer;
}

void mtl_peer_add_if_reachable(mtl_context_t *context, ompi_proc_t *proc)
{
    if (NULL != mtl_peer_find(context, rdmud_name_of(proc->super.proc_name))) {
        return;
    }
    mtl_unlock(context);
    bool is_reachable = (context->base->has_shm && OPAL_PROC_ON_LOCAL_NODE(proc->super.proc_flags))
                        || rdmud_transport_can_connect(context->base, &proc->super);
    mtl_lock(context);
    if (is_reachable) {
        (void) mtl_peer_add(context, proc);
    }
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
    mtl_peer_t *peer = mtl_peer_find(context, name);
    return NULL != peer ? peer : create(context, proc_named(name), NULL);
}

rdmud_peer_t *mtl_peer_network(mtl_peer_t *peer)
{
    if (NULL == peer->network) {
        peer->network = connect_or_abort(peer->context, proc_named(mtl_neighbour_of(peer)->name));
    }
    return peer->network;
}

static bool is_in_use(const mtl_peer_t *peer)
{
    const rdmud_table_t *by_id = &peer->context->by_id;
    bool is_named = false;
    for (size_t i = 0; i < by_id->capacity; i++) {
        const mtl_request_t *request = by_id->slots[i].value;
        is_named |= NULL != request && peer == request->peer;
    }
    return is_named || NULL != peer->streams.head || NULL != peer->context->leftovers.steps.head
           || (NULL != peer->shm && mtl_neighbour_of(peer)->is_blocked);
}

static void remove_from_context(mtl_peer_t *peer, const opal_proc_t *proc)
{
    mtl_context_t *context = peer->context;
    if (mtl_contexts == context) {
        *rdmud_proc_slot((ompi_proc_t *) proc) = NULL;
    }
    if (peer->is_throttled) {
        mtl_peer_t **place = &context->budget.throttled;
        while (peer != *place) {
            place = &(*place)->next_throttled;
        }
        *place = peer->next_throttled;
    }
    if (NULL != peer->shm) {
        rdmud_table_remove(&context->local, mtl_neighbour_of(peer)->name);
        detach(mtl_neighbour_of(peer));
    } else {
        *rdmud_peer_user(peer->network) = NULL;
    }
    *peer = (mtl_peer_t){.context = context, .next_throttled = context->vacant};
    context->vacant = peer;
}

bool mtl_peers_remove(const opal_proc_t *proc)
{
    rdmud_name_t name = rdmud_name_of(proc->proc_name);
    bool is_removed = true;
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        mtl_context_t *context = &mtl_contexts[i];
        mtl_lock(context);
        mtl_peer_t *peer = mtl_peer_find(context, name);
        if (NULL != peer && is_in_use(peer)) {
            is_removed = false;
        } else if (NULL != peer) {
            remove_from_context(peer, proc);
        }
        mtl_unlock(context);
    }
    return is_removed;
}

/* A peer that the engine also knows may have a get under way, so it is removed only when its FIN
 * arrives. */
static bool has_closed(const mtl_peer_t *peer)
{
    return NULL != peer->shm && NULL == peer->network
           && !rdmud_is_same_job(mtl_neighbour_of(peer)->name, rdmud_name_of(OPAL_PROC_MY_NAME))
           && rdmud_shm_owner_has_closed(peer->shm) && !is_in_use(peer);
}

void mtl_peers_remove_closed(void)
{
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        mtl_context_t *context = &mtl_contexts[i];
        mtl_lock(context);
        for (mtl_slab_t *slab = context->slabs; NULL != slab; slab = slab->next) {
            for (mtl_peer_t *peer = slab->peers; peer < slab->peers + slab->count; peer++) {
                if (has_closed(peer)) {
                    remove_from_context(peer, proc_named(mtl_neighbour_of(peer)->name));
                }
            }
        }
        mtl_unlock(context);
    }
}
