/* What Open MPI loads: the parameters, and the decision to take part. */
#include "common_rdmud/runtime/lifecycle.h"
#include "mtl_rdmud/mtl_rdmud_module.h"
#include "mtl_rdmud/mtl_rdmud_progress.h"

#include "common_rdmud/ompi/component.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/ompi/selection.h"
#include "workarounds/common/proc_slot.h"

mtl_params_t mtl_params;
__attribute__((visibility("default"))) extern mca_mtl_base_component_t mca_mtl_rdmud_component;

#define ENTRY(...) RDMUD_PARAM_ENTRY(mtl_params, __VA_ARGS__)
static rdmud_param_t table[] = {MTL_PARAMS(ENTRY)};
enum {
    COUNT = sizeof(table) / sizeof(table[0])
};

static int component_register(void)
{
    return rdmud_component_register(&mca_mtl_rdmud_component.mtl_version, table, COUNT)
               ? OMPI_SUCCESS
               : OMPI_ERR_NOT_AVAILABLE;
}

static int component_query(mca_base_module_t **module, int *priority)
{
    if (!rdmud_is_named_as_mtl()) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    rdmud_param_read(table, COUNT, "mtl");
    *module = (mca_base_module_t *) &mtl_module;
    *priority = mtl_params.priority;
    return OMPI_SUCCESS;
}

static mca_mtl_base_module_t *component_init(bool progress_threads,
                                             bool mpi_threads RDMUD_MTL_INIT_EXTRA)
{
    if (!rdmud_transport_open(RDMUD_ROLE_MTL, &mtl_client, true)) {
        return NULL;
    }
    rdmud_proc_slots_claim();
    rdmud_start_btls(progress_threads, mpi_threads);
    return mtl_module_start();
}

mca_mtl_base_component_t mca_mtl_rdmud_component = {
    .mtl_version = {MCA_MTL_BASE_VERSION_2_0_0, .mca_component_name = "rdmud",
                    RDMUD_COMPONENT_VERSION, .mca_query_component = component_query,
                    .mca_register_component_params = component_register},
    .mtl_init = component_init,
};
