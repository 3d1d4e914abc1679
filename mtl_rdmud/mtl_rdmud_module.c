#include "mtl_rdmud/mtl_rdmud_module.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/runtime/lifecycle.h"
#include "mtl_rdmud/mtl_rdmud_budget.h"
#include "mtl_rdmud/mtl_rdmud_path.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"
#include "mtl_rdmud/mtl_rdmud_rendezvous.h"
#include "mtl_rdmud/mtl_rdmud_send.h"
#include "workarounds/mtl/pml_bypass.h"
#include "workarounds/mtl/pml_table.h"

enum {
    RECORDS_PER_POLL = 32,
    FIRST_TABLE_SIZE = 32,
};

static bool has_started;

static inline void dispatch(mtl_context_t *context, mtl_kind_t kind, mtl_data_t message,
                            const rdmud_peer_t *sender)
{
    if (RDMUD_LIKELY(MTL_EAGER == kind || MTL_RTS == kind)) {
        rdmud_envelope_t envelope;
        mtl_take_header(kind, &message, &envelope, sizeof(envelope));
        mtl_receive_arrival(context, kind, envelope, message, sender);
    } else if (MTL_DONE == kind) {
        mtl_rendezvous_take_done(context, message);
    } else if (MTL_CHUNK == kind) {
        mtl_rendezvous_take_chunk(context, message);
    } else if (MTL_CTS == kind) {
        mtl_rendezvous_take_cts(context, message);
    } else if (MTL_THROTTLE == kind || MTL_RESUME == kind) {
        mtl_budget_obey(context, kind, message);
    } else {
        mtl_reject(kind);
    }
}

static RDMUD_OUT_OF_LINE void take_message(rdmud_context_t *base, const rdmud_event_t *event)
{
    mtl_context_t *context = &mtl_contexts[base->index];
    mtl_lock(context);
    if (RDMUD_LIKELY(NULL != event->data)) {
        dispatch(context, event->tag, mtl_data_at(event->data, event->length), event->peer);
    } else {
        mtl_receive_placement(context, event->placement);
    }
    mtl_unlock(context);
}

/* The event of a placement has the length 0, so the fast path declines it. */
static void on_message(rdmud_context_t *base, const rdmud_event_t *event)
{
    if (!mtl_fast_path_is_open() || MTL_EAGER != event->tag
        || !mtl_receive_fast(event->data, event->length)) {
        take_message(base, event);
    }
}

const rdmud_client_t mtl_client = {on_message, mtl_path_sent, mtl_peers_remove};

static inline int poll_ring(mtl_context_t *context, rdmud_shm_t *shm)
{
    int count = 0;
    mtl_lock(context);
    for (; count < RECORDS_PER_POLL; count++) {
        rdmud_shm_record_t record;
        rdmud_shm_state_t state = rdmud_shm_peek(shm, &record);
        if (RDMUD_SHM_EMPTY == state) {
            break;
        }
        if (RDMUD_UNLIKELY(RDMUD_SHM_CORRUPT == state)) {
            mtl_reject(0);
        }
        dispatch(context, record.kind, mtl_data_at(record.data, record.length), NULL);
        rdmud_shm_consume(shm);
    }
    if (RDMUD_UNLIKELY(NULL != context->blocked.head)) {
        mtl_path_retry(context);
    }
    mtl_unlock(context);
    return count;
}

static inline int poll_context(rdmud_context_t *base)
{
    mtl_context_t *context = &mtl_contexts[base->index];
    if (RDMUD_UNLIKELY(context->budget.is_spent)) {
        mtl_budget_watch(context);
    }
    int count = base->has_shm ? poll_ring(context, &base->shm) : 0;
    return count + rdmud_context_progress(base);
}

static int progress(void)
{
    return rdmud_poll_claimed(poll_context);
}

/* Peers are added at first use. But any of them may send first, so the engine starts now. */
static int add_procs(mca_mtl_base_module_t *mtl, size_t count, ompi_proc_t **procs)
{
    (void) mtl;
    (void) count;
    (void) procs;
    if (has_started) { /* another job is joining, so an earlier one may have left */
        mtl_peers_remove_closed();
        return OMPI_SUCCESS;
    }
    has_started = true;
    rdmud_transport_start();
    mtl_pml_take_over();
    mtl_settings_allow_fast_path = 1 == mtl_context_count && !rdmud_usage_is_wanted();
    return opal_progress_register(progress);
}

static int del_procs(mca_mtl_base_module_t *mtl, size_t count, ompi_proc_t **procs)
{
    (void) mtl;
    for (size_t i = 0; i < count; i++) {
        *rdmud_proc_slot(procs[i]) = NULL;
    }
    return OMPI_SUCCESS;
}

/* There is nothing to set up. A communicator is only a number in envelopes, and its messages may
 * arrive before this process has created it. */
static int add_comm(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm)
{
    (void) mtl;
    (void) comm;
    return OMPI_SUCCESS;
}

/* The communicator's id will be used again, so its messages that were never received are dropped.
 * They would otherwise match receives on the new communicator. */
static int del_comm(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm)
{
    (void) mtl;
    for (mtl_context_t *context = mtl_contexts; context < mtl_contexts + mtl_context_count;
         context++) {
        mtl_lock(context);
        mtl_receive_forget(context, RDMUD_CID_OF(comm));
        mtl_unlock(context);
    }
    return OMPI_SUCCESS;
}

/* There is no warning after a fence, because every receiver has then finished and cannot be waiting
 * for these sends. */
static void warn_of_unfinished_sends(void)
{
    unsigned long count = 0;
    for (int i = 0; i < mtl_context_count; i++) {
        count += opal_hash_table_get_size(&mtl_contexts[i].by_id) + mtl_contexts[i].queued_sends;
    }
    if (0 != count && !rdmud_finalize_had_fence()) {
        RDMUD_HELP("mtl-unfinished", count);
    }
}

static int finalize(mca_mtl_base_module_t *mtl)
{
    (void) mtl;
    if (has_started) {
        has_started = false;
        (void) opal_progress_unregister(progress);
        mtl_pml_give_back();
        warn_of_unfinished_sends();
    }
    rdmud_transport_close(RDMUD_ROLE_MTL);
    for (; 0 != mtl_context_count; mtl_context_count--) {
        mtl_context_t *context = &mtl_contexts[mtl_context_count - 1];
        mtl_receive_discard(context);
        mtl_peers_discard(context);
        OBJ_DESTRUCT(&context->local);
        OBJ_DESTRUCT(&context->by_id);
    }
    mtl_bypass_finish();
    return OMPI_SUCCESS;
}

mca_mtl_base_module_t mtl_module = {
    .mtl_max_contextid = INT_MAX,
    .mtl_max_tag = INT_MAX,
    .mtl_request_size = sizeof(mtl_request_t) - sizeof(mca_mtl_request_t),
    .mtl_add_procs = add_procs,
    .mtl_del_procs = del_procs,
    .mtl_finalize = finalize,
    .mtl_add_comm = add_comm,
    .mtl_del_comm = del_comm,
};

static void make_table(opal_hash_table_t *table)
{
    OBJ_CONSTRUCT(table, opal_hash_table_t);
    if (OPAL_SUCCESS != opal_hash_table_init(table, FIRST_TABLE_SIZE)) {
        mtl_out_of_memory(FIRST_TABLE_SIZE * sizeof(void *));
    }
}

mca_mtl_base_module_t *mtl_module_start(void)
{
    mtl_send_offer(&mtl_module);
    mtl_receive_offer(&mtl_module);
    mtl_context_count = rdmud_transport.context_count;
    for (int i = 0; i < mtl_context_count; i++) {
        mtl_contexts[i] = (mtl_context_t){
            .base = &rdmud_transport.contexts[i],
            .budget.limit = (size_t) (mtl_params.unexpected_budget / mtl_context_count)};
        make_table(&mtl_contexts[i].local);
        make_table(&mtl_contexts[i].by_id);
    }
    return &mtl_module;
}
