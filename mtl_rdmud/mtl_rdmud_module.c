/* The module's life, and its progress. */
#include "common_rdmud/messages.h"
#include "mtl_rdmud/mtl_rdmud_budget.h"
#include "mtl_rdmud/mtl_rdmud_buffered.h"
#include "mtl_rdmud/mtl_rdmud_path.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"
#include "mtl_rdmud/mtl_rdmud_rendezvous.h"
#include "mtl_rdmud/mtl_rdmud_send.h"

enum {
    RECORDS_PER_POLL = 32
};

mtl_state_t mtl_state;
static bool is_progressing;

void mtl_reject(mtl_kind_t kind)
{
    RDMUD_FATAL("mtl-bad-message", (int) kind);
}

void mtl_out_of_memory(size_t bytes)
{
    RDMUD_FATAL("mtl-out-of-memory", (unsigned long) bytes, (unsigned long) mtl_budget.bytes);
}

static inline void dispatch(mtl_kind_t kind, mtl_data_t message, const rdmud_peer_t *sender)
{
    if (RDMUD_LIKELY(MTL_EAGER == kind || MTL_ANNOUNCE == kind)) {
        rdmud_envelope_t envelope;
        mtl_take_head(kind, &message, &envelope, sizeof(envelope));
        mtl_receive_arrival(kind, envelope, message, sender);
    } else if (MTL_DONE == kind) {
        mtl_rendezvous_take_done(message);
    } else if (MTL_CHUNK == kind) {
        mtl_rendezvous_take_chunk(message);
    } else if (MTL_PULL == kind) {
        mtl_rendezvous_take_pull(message);
    } else if (MTL_THROTTLE == kind || MTL_RESUME == kind) {
        mtl_budget_obey(kind, message);
    } else {
        mtl_reject(kind);
    }
}

static void on_message(const rdmud_event_t *event)
{
    mtl_lock();
    dispatch(event->tag, mtl_data_at(event->data, event->length), event->peer);
    mtl_unlock();
}

static void on_sent(rdmud_send_t *send)
{
    mtl_lock();
    mtl_path_sent(send);
    mtl_unlock();
}

const rdmud_client_t mtl_client = {on_message, on_sent};

static inline int poll_ring(rdmud_shm_t *shm)
{
    int count = 0;
    mtl_lock();
    for (; count < RECORDS_PER_POLL; count++) {
        rdmud_shm_record_t record;
        rdmud_shm_state_t state = rdmud_shm_peek(shm, &record);
        if (RDMUD_SHM_EMPTY == state) {
            break;
        }
        if (RDMUD_UNLIKELY(RDMUD_SHM_CORRUPT == state)) {
            mtl_reject(0);
        }
        dispatch(record.kind, mtl_data_at(record.data, record.length), NULL);
        rdmud_shm_consume(shm);
    }
    if (RDMUD_UNLIKELY(NULL != mtl_blocked_peers.head)) {
        mtl_path_retry();
    }
    mtl_unlock();
    return count;
}

static int progress(void)
{
    int count = rdmud_transport.has_shm ? poll_ring(&rdmud_transport.shm) : 0;
    return count + rdmud_progress();
}

/* Peers are added at first use. But any of them may send first, so the engine starts now. */
static int add_procs(mca_mtl_base_module_t *mtl, size_t count, ompi_proc_t **procs)
{
    (void) mtl;
    (void) count;
    (void) procs;
    rdmud_transport_start();
    mtl_buffered_take_over();
    if (!is_progressing) {
        is_progressing = true;
        return opal_progress_register(progress);
    }
    return OMPI_SUCCESS;
}

static int del_procs(mca_mtl_base_module_t *mtl, size_t count, ompi_proc_t **procs)
{
    (void) mtl;
    for (size_t i = 0; i < count; i++) {
        procs[i]->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_MTL] = NULL;
    }
    return OMPI_SUCCESS;
}

/* A communicator is only a number in envelopes, so its messages may well come before it does. */
static int note_communicator(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm)
{
    (void) mtl;
    (void) comm;
    return OMPI_SUCCESS;
}

static int finalize(mca_mtl_base_module_t *mtl)
{
    (void) mtl;
    if (is_progressing) {
        (void) opal_progress_unregister(progress);
        is_progressing = false;
    }
    rdmud_transport_close(RDMUD_ROLE_MTL);
    mtl_receive_discard();
    mtl_rendezvous_stop();
    mtl_peers_stop();
    return OMPI_SUCCESS;
}

mca_mtl_base_module_t mtl_module = {
    .mtl_max_contextid = INT_MAX,
    .mtl_max_tag = INT_MAX,
    .mtl_request_size = sizeof(mtl_request_t) - sizeof(mca_mtl_request_t),
    .mtl_add_procs = add_procs,
    .mtl_del_procs = del_procs,
    .mtl_finalize = finalize,
    .mtl_add_comm = note_communicator,
    .mtl_del_comm = note_communicator,
};

mca_mtl_base_module_t *mtl_module_start(void)
{
    mtl_send_offer(&mtl_module);
    mtl_receive_offer(&mtl_module);
    mtl_peers_start();
    mtl_rendezvous_start();
    return &mtl_module;
}
