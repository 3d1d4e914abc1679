#include "ompi_config.h"

#include "workarounds/common/osc_select.h"

#include "common_rdmud/diagnostics/messages.h"
#include "workarounds/common/osc_failures.h"
#include "workarounds/common/release.h"
#include "workarounds/common/ulfm.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/osc/base/base.h"
#include "ompi/mca/osc/osc.h"
#include "ompi/win/win.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/btl/base/base.h"

#if OMPI_MAJOR_VERSION >= 5
#    include "ompi/mca/bml/base/base.h"
#endif

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#if OMPI_MAJOR_VERSION >= 6
typedef ptrdiff_t unit_t;
#else
typedef int unit_t;
#endif

enum {
    SECONDS_TO_SPEAK = 2,
};

/* The added component's finalize function gives osc/rdma its own select function back. */
static struct {
    ompi_osc_base_component_t *rdma; /* NULL unless both are in place */
    ompi_osc_base_component_select_fn_t rdma_select;
    bool lacks_btl;
    bool must_lock_swaps;
} hook;

/* From 4.1.1 to 4.1.4, an MPI_Get_accumulate that osc/rdma does by atomics unpacks its result from
 * the wrong address, unless all its types are predefined. A limit of 0 makes it get and put
 * instead. Returns whether the limit is now 0. */
static bool avoid_accumulating_by_atomics(void)
{
    const unsigned long none = 0;
    const unsigned long *limit = NULL;
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    int index = mca_base_var_find("ompi", "osc", "rdma", "network_max_amo");
    if (!rdmud_release_has_fault(RDMUD_RELEASE(4, 1, 1), RDMUD_RELEASE(4, 1, 5)) || index < 0
        || OPAL_SUCCESS != mca_base_var_get_value(index, &limit, &source, NULL)) {
        return false;
    }
    if (MCA_BASE_VAR_SOURCE_DEFAULT == source) {
        /* osc/rdma registers it as read-only, but reads it anew for each window. */
        (void) mca_base_var_set_flag(index, MCA_BASE_VAR_FLAG_SETTABLE, true);
        (void) mca_base_var_set_value(index, &none, sizeof(none), MCA_BASE_VAR_SOURCE_SET, NULL);
        (void) mca_base_var_set_flag(index, MCA_BASE_VAR_FLAG_SETTABLE, false);
    }
    return NULL != limit && 0 == *limit;
}

/* A get and a put are atomic only against what takes the target's lock, and queue locks mix
 * MPI_Fetch_and_op with MPI_Compare_and_swap on one word. The latter skips the lock with the hint
 * acc_single_intrinsic, and with both values that accumulate_ops can have. Neither hint has another
 * effect in the faulty releases. Returns the hints to use, which the caller releases. */
static opal_info_t *lock_swaps(ompi_win_t *win, opal_info_t *info)
{
    opal_info_t *hints = OBJ_NEW(opal_info_t);
    if (NULL == hints || (NULL != info && OPAL_SUCCESS != opal_info_dup(info, &hints))
        || OPAL_SUCCESS != opal_info_set(hints, "acc_single_intrinsic", "false")) {
        RDMUD_FATAL("cannot-start", "its support for windows", strerror(ENOMEM));
    }
    win->w_acc_ops = (ompi_win_accumulate_ops_t) (OMPI_WIN_ACCUMULATE_OPS_SAME_OP + 1);
    return hints;
}

/* The error that follows usually ends the job, so the other ranks first give rank 0 the time to
 * print the explanation. */
static void explain_missing_btl(ompi_communicator_t *comm)
{
    static atomic_bool has_waited;
    if (0 != ompi_comm_rank(comm) && !atomic_exchange(&has_waited, true)) {
        (void) sleep(SECONDS_TO_SPEAK);
    }
    const char *selection = opal_btl_base_framework.framework_selection;
    RDMUD_HELP("window-needs-btl", NULL == selection ? "" : selection);
}

/* From 5.0 on, osc/rdma bids for a window without asking whether a BTL reaches its ranks, and then
 * crashes. One rank on this host and one elsewhere stand for all, since asking adds a peer. */
static bool btls_reach(ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION >= 5
    bool has_asked[2] = {false, false};
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        const ompi_proc_t *known = ompi_group_peer_lookup_existing(comm->c_remote_group, rank);
        bool is_local = NULL != known && OPAL_PROC_ON_LOCAL_NODE(known->super.proc_flags);
        if (rank != ompi_comm_rank(comm) && !has_asked[is_local]) {
            has_asked[is_local] = true;
            if (NULL == mca_bml_base_get_endpoint(ompi_comm_peer_lookup(comm, rank))) {
                return false;
            }
        }
    }
#else
    (void) comm;
#endif
    return true;
}

static int select_rdma(ompi_win_t *win, void **base, size_t size, unit_t unit,
                       ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    if (hook.lacks_btl && !btls_reach(comm)) {
        explain_missing_btl(comm);
        return OMPI_ERR_UNREACH;
    }
    opal_info_t *hints = hook.must_lock_swaps ? lock_swaps(win, info) : info;
    int status = hook.rdma_select(win, base, size, unit, comm, hints, flavor, model);
    if (hook.must_lock_swaps) {
        OBJ_RELEASE(hints);
    }
    if (OMPI_SUCCESS == status && rdmud_ulfm_is_on()) {
        rdmud_osc_make_window_fault_tolerant(win);
    }
    return status;
}

/* Answers with the lowest priority, so that this component is chosen only if no other can serve the
 * window. It declines a shared window, for which a BTL would be no cure. */
static int query_last_resort(ompi_win_t *win, void **base, size_t size, unit_t unit,
                             ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    (void) win, (void) base, (void) size, (void) unit, (void) comm, (void) info;
    return hook.lacks_btl && MPI_WIN_FLAVOR_SHARED != flavor ? 0 : -1;
}

/* NOLINTBEGIN(readability-non-const-parameter): Open MPI's signature */
static int select_last_resort(ompi_win_t *win, void **base, size_t size, unit_t unit,
                              ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    (void) win, (void) base, (void) size, (void) unit, (void) info, (void) flavor;
    (void) model;
    explain_missing_btl(comm);
    return OMPI_ERR_NOT_SUPPORTED;
}
/* NOLINTEND(readability-non-const-parameter) */

static int init_last_resort(bool progress_threads, bool mpi_threads)
{
    (void) progress_threads, (void) mpi_threads;
    return OMPI_SUCCESS;
}

/* Open MPI calls it as it empties the list, before it unloads either osc/rdma or rdmud. */
static int remove_hook(void)
{
    hook.rdma->osc_select = hook.rdma_select;
    hook.rdma = NULL;
    return OMPI_SUCCESS;
}

static ompi_osc_base_component_t *find_osc_rdma(void)
{
    mca_base_component_list_item_t *item = NULL;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        if (0 == strcmp("rdma", item->cli_component->mca_component_name)) {
            return (ompi_osc_base_component_t *) item->cli_component;
        }
    }
    return NULL;
}

static void install_hook(void)
{
    static ompi_osc_base_component_t last_resort = {
        .osc_version = {.mca_type_name = "osc", .mca_component_name = "rdmud"},
        .osc_init = init_last_resort,
        .osc_query = query_last_resort,
        .osc_select = select_last_resort,
        .osc_finalize = remove_hook,
    };
    hook.rdma = find_osc_rdma();
    if (NULL == hook.rdma) {
        return;
    }
    /* The item is static so that starting needs no memory. The second reference keeps Open MPI
     * from freeing it. */
    static mca_base_component_list_item_t item;
    OBJ_CONSTRUCT(&item, mca_base_component_list_item_t);
    OBJ_RETAIN(&item);
    item.cli_component = &last_resort.osc_version;
    opal_list_append(&ompi_osc_base_framework.framework_components, &item.super);
    hook.rdma_select = hook.rdma->osc_select;
    hook.rdma->osc_select = select_rdma;
}

void rdmud_osc_prepare(bool has_btl)
{
    hook.lacks_btl = !has_btl;
    hook.must_lock_swaps = has_btl && avoid_accumulating_by_atomics();
    if (NULL == hook.rdma && (hook.lacks_btl || hook.must_lock_swaps || rdmud_ulfm_is_on())) {
        install_hook();
    }
}
