#include "mtl_rdmud/mtl_rdmud_module.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/runtime/assist.h"
#include "common_rdmud/runtime/lifecycle.h"
#include "mtl_rdmud/mtl_rdmud_cid.h"
#include "mtl_rdmud/mtl_rdmud_deferred.h"
#include "mtl_rdmud/mtl_rdmud_path.h"
#include "mtl_rdmud/mtl_rdmud_progress.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"
#include "mtl_rdmud/mtl_rdmud_send.h"
#include "workarounds/mtl/pml_bypass.h"
#include "workarounds/mtl/pml_table.h"

static bool has_started;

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
    for (int i = 0; i < mtl_context_count; i++) {
        rdmud_assist_enable(mtl_contexts[i].base, mtl_progress_as_helper);
    }
    return opal_progress_register(mtl_progress);
}

static int del_procs(mca_mtl_base_module_t *mtl, size_t count, ompi_proc_t **procs)
{
    (void) mtl;
    for (size_t i = 0; i < count; i++) {
        *rdmud_proc_slot(procs[i]) = NULL;
    }
    return OMPI_SUCCESS;
}

static int add_comm(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm)
{
    (void) mtl;
    mtl_cid_assign(comm);
    return OMPI_SUCCESS;
}

/* Messages that were never received would hold their share of the budget for ever. Those that
 * arrive after this are dropped when the next communicator is freed. */
static int del_comm(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm)
{
    (void) mtl;
    mtl_cid_release(comm);
    for (mtl_context_t *context = mtl_contexts; context < mtl_contexts + mtl_context_count;
         context++) {
        mtl_lock(context);
        mtl_receive_drop_stale(context);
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
        count += mtl_contexts[i].by_id.count + mtl_contexts[i].queued_sends;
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
        (void) opal_progress_unregister(mtl_progress);
        mtl_pml_give_back();
    }
    rdmud_transport_close(RDMUD_ROLE_MTL); /* This stops the helper, so no lock is needed below. */
    warn_of_unfinished_sends();
    for (; 0 != mtl_context_count; mtl_context_count--) {
        mtl_context_t *context = &mtl_contexts[mtl_context_count - 1];
        mtl_deferred_discard(context);
        mtl_receive_discard(context);
        mtl_peers_discard(context);
        mtl_path_free_spares(context);
        rdmud_table_free(&context->local);
        rdmud_table_free(&context->by_id);
    }
    mtl_cids_discard();
    mtl_bypass_finish();
    return OMPI_SUCCESS;
}

mca_mtl_base_module_t mtl_module = {
    .mtl_max_contextid = INT_MAX,
    .mtl_max_tag = INT_MAX,
    .mtl_request_size = sizeof(mtl_request_t) - sizeof(mca_mtl_request_t),
    .mtl_flags = RDMUD_MTL_FLAGS_EXTENDED_CID,
    .mtl_add_procs = add_procs,
    .mtl_del_procs = del_procs,
    .mtl_finalize = finalize,
    .mtl_add_comm = add_comm,
    .mtl_del_comm = del_comm,
};

mca_mtl_base_module_t *mtl_module_start(void)
{
    mtl_send_offer(&mtl_module);
    mtl_receive_offer(&mtl_module);
    mtl_least_eager_limit = mtl_peers_least_eager_limit();
    mtl_context_count = rdmud_transport.context_count;
    for (int i = 0; i < mtl_context_count; i++) {
        mtl_contexts[i] = (mtl_context_t){
            .base = &rdmud_transport.contexts[i],
            .budget.limit = (size_t) (mtl_params.unexpected_budget / mtl_context_count)};
    }
    return &mtl_module;
}
