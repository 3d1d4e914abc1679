#include "mtl_rdmud/mtl_rdmud_peer.h"

#include "common_rdmud/directory.h"
#include "common_rdmud/messages.h"
#include "mtl_rdmud/mtl_rdmud_path.h"

#include "opal/class/opal_hash_table.h"

enum {
    FIRST_TABLE_SIZE = 32
};

/* By name. A peer outlives its ompi_proc_t, since its messages may. */
static opal_hash_table_t peers;

void mtl_peers_start(void)
{
    OBJ_CONSTRUCT(&peers, opal_hash_table_t);
    if (OPAL_SUCCESS != opal_hash_table_init(&peers, FIRST_TABLE_SIZE)) {
        mtl_out_of_memory(FIRST_TABLE_SIZE * sizeof(void *));
    }
}

void mtl_peers_stop(void)
{
    uint64_t name = 0;
    mtl_peer_t *peer = NULL;
    OPAL_HASH_TABLE_FOREACH(name, uint64, peer, &peers)
    {
        mtl_path_discard(peer);
        if (NULL != peer->shm) {
            rdmud_shm_detach(peer->shm);
            free(peer->shm);
        }
        free(peer);
    }
    OBJ_DESTRUCT(&peers);
}

static rdmud_shm_peer_t *attach(const opal_proc_t *proc)
{
    rdmud_shm_address_t address;
    if (!rdmud_transport.has_shm || !rdmud_directory_find_shm(proc, &address)) {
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

static rdmud_peer_t *connect_or_abort(const opal_proc_t *proc)
{
    rdmud_peer_t *network = rdmud_transport_connect(proc);
    if (NULL == network) {
        RDMUD_FATAL("mtl-unreachable", proc->proc_name.vpid);
    }
    return network;
}

static mtl_peer_t *create(const opal_proc_t *proc)
{
    mtl_peer_t *peer = mtl_allocate(sizeof(*peer));
    *peer = (mtl_peer_t){.name = rdmud_name_of(proc->proc_name),
                         .eager_limit = (uint32_t) mtl_params.shm_threshold};
    if (OPAL_SUCCESS != opal_hash_table_set_value_uint64(&peers, peer->name, peer)) {
        mtl_out_of_memory(sizeof(*peer));
    }
    if (proc == opal_proc_local_get()) {
        return peer;
    }
    peer->shm = attach(proc);
    if (NULL != peer->shm) {
        peer->eager_limit =
            RDMUD_MIN(peer->eager_limit, RDMUD_MIN(peer->shm->ring.bytes / 8,
                                                   peer->shm->ring.max_length - MTL_LONGEST_HEAD));
    } else {
        peer->network = connect_or_abort(proc);
        peer->eager_limit = (uint32_t) mtl_params.rendezvous_threshold;
    }
    return peer;
}

static mtl_peer_t *find(rdmud_name_t name)
{
    void *peer = NULL;
    return OPAL_SUCCESS == opal_hash_table_get_value_uint64(&peers, name, &peer) ? peer : NULL;
}

mtl_peer_t *mtl_peer_add(ompi_proc_t *proc)
{
    mtl_peer_t *peer = find(rdmud_name_of(proc->super.proc_name));
    if (NULL == peer) {
        peer = create(&proc->super);
    }
    proc->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_MTL] = peer;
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

mtl_peer_t *mtl_peer_named(rdmud_name_t name)
{
    mtl_peer_t *peer = find(name);
    return NULL != peer ? peer : create(proc_named(name));
}

rdmud_peer_t *mtl_peer_network(mtl_peer_t *peer)
{
    if (NULL == peer->network) {
        peer->network = connect_or_abort(proc_named(peer->name));
    }
    return peer->network;
}
