/* What Open MPI loads: the parameters, and the decision to take part. */
#include "btl_rdmud/btl_rdmud.h"

#include "btl_rdmud/btl_rdmud_failure.h"
#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/component.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/ompi/selection.h"
#include "common_rdmud/runtime/failures.h"
#include "common_rdmud/runtime/lifecycle.h"
#include "workarounds/btl/bml_removal.h"
#include "workarounds/btl/ob1_early_message.h"

#include "opal/mca/btl/base/base.h"

#include <errno.h>

mca_btl_rdmud_params_t mca_btl_rdmud_params;

#define ENTRY(...) RDMUD_PARAM_ENTRY(mca_btl_rdmud_params, __VA_ARGS__)
static rdmud_param_t table[] = {MCA_BTL_RDMUD_PARAMS(ENTRY)};
enum {
    COUNT = sizeof(table) / sizeof(table[0])
};

static int component_register(void)
{
    return rdmud_component_register(&mca_btl_rdmud_component.btl_version, table, COUNT)
               ? OPAL_SUCCESS
               : OPAL_ERR_NOT_AVAILABLE;
}

/* Only the BML holds our endpoints: no window can include a process that has finalized. */
static bool remove_process(const opal_proc_t *proc)
{
    rdmud_bml_remove(proc);
    return true;
}

static mca_btl_base_module_t **component_init(int *module_count, bool progress_threads,
                                              bool mpi_threads)
{
    (void) progress_threads;
    (void) mpi_threads; /* the engine is locked in any case */
    rdmud_client_t client = {mca_btl_rdmud_on_message, mca_btl_rdmud_on_sent, remove_process};
    if (rdmud_ulfm_is_on()) {
        mca_btl_rdmud_make_client_fault_tolerant(&client);
        rdmud_ulfm_watch(rdmud_failures_abandon);
    }
    *module_count = 0;
    rdmud_param_read(table, COUNT, "btl");
    bool named = rdmud_is_named_in(opal_btl_base_framework.framework_selection);
    if (!rdmud_transport_open(RDMUD_ROLE_BTL, &client, named || rdmud_is_named_as_mtl())) {
        return NULL;
    }
    int count = rdmud_main_context()->open.module_count;
    mca_btl_base_module_t **modules = calloc((size_t) count, sizeof(mca_btl_base_module_t *));
    if (NULL == modules) {
        RDMUD_FATAL("cannot-start", "its BTL modules", strerror(ENOMEM));
    }
    for (int i = 0; i < count; i++) {
        modules[i] = mca_btl_rdmud_module_init(i);
        if (rdmud_ulfm_is_on()) {
            mca_btl_rdmud_make_module_fault_tolerant(modules[i]);
        }
    }
    mca_btl_rdmud_component.btl_progress = mca_btl_rdmud_choose_progress();
    *module_count = count;
    return modules;
}

/* Open MPI 5 opens the BTLs even under a PML that will never start them. */
static int component_open(void)
{
    rdmud_watch_selection(rdmud_is_named_in(opal_btl_base_framework.framework_selection));
    return OPAL_SUCCESS;
}

static int component_close(void)
{
    rdmud_end_watching_selection();
    return OPAL_SUCCESS;
}

mca_btl_base_component_t mca_btl_rdmud_component = {
    .btl_version = {RDMUD_BTL_VERSION, .mca_component_name = "rdmud", RDMUD_COMPONENT_VERSION,
                    .mca_open_component = component_open, .mca_close_component = component_close,
                    .mca_register_component_params = component_register},
    .btl_init = component_init,
};
