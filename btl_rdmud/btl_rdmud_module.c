/* Setting up and finalizing a BTL module, and adding and deleting its peers. */
#include "btl_rdmud/btl_rdmud_frag.h"
#include "btl_rdmud/btl_rdmud_rma.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/selection.h"
#include "common_rdmud/runtime/lifecycle.h"
#include "workarounds/btl/ob1_header.h"
#include "workarounds/btl/ob1_ties.h"

#include "opal/mca/btl/base/base.h"

#include <errno.h>
#include <string.h>

enum {
    UNKNOWN_MEGABITS = 1000
};

mca_btl_base_module_t mca_btl_rdmud_modules[RDMUD_MAX_LINKS];
static int live_modules;

static int add_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     struct mca_btl_base_endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    mca_btl_rdmud_give_way_in_ties(btl);
    for (size_t i = 0; i < count; i++) {
        endpoints[i] =
            mca_btl_rdmud_endpoint(rdmud_transport_connect(rdmud_main_context(), procs[i]));
        if (NULL == endpoints[i]) {
            continue;
        }
        if (OPAL_SUCCESS != mca_btl_rdmud_frags_start()) {
            RDMUD_FATAL("cannot-start", "its free lists", strerror(ENOMEM));
        }
        if (NULL != reachable) {
            (void) opal_bitmap_set_bit(reachable, (int) i);
        }
    }
    return OPAL_SUCCESS;
}

/* The engine keeps the peer. It may still send or be added again, and then its sequence numbers
 * must continue. */
static int del_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     struct mca_btl_base_endpoint_t **endpoints)
{
    (void) btl;
    (void) procs;
    for (size_t i = 0; i < count; i++) {
        if (NULL != endpoints[i]) {
            rdmud_ob1_forget_peer(rdmud_peer_name(mca_btl_rdmud_peer(endpoints[i])));
        }
    }
    return OPAL_SUCCESS;
}

static int finalize(mca_btl_base_module_t *btl)
{
    (void) btl;
    if (0 == --live_modules) {
        rdmud_transport_close(RDMUD_ROLE_BTL); /* first: it may still read from descriptors */
        mca_btl_rdmud_frags_stop();
        rdmud_ob1_forget_all();
    }
    return OPAL_SUCCESS;
}

mca_btl_base_module_t *mca_btl_rdmud_module_init(int index)
{
    const mca_btl_rdmud_params_t *params = &mca_btl_rdmud_params;
    uint32_t megabits = RDMUD_AUTO == params->bandwidth
                            ? rdmud_main_context()->open.ports[index].megabits
                            : (uint32_t) params->bandwidth;
    mca_btl_rdmud_modules[index] = (mca_btl_base_module_t){
        .btl_component = &mca_btl_rdmud_component,
        .btl_eager_limit = (size_t) params->eager_limit,
        .btl_rndv_eager_limit = (size_t) params->rndv_eager_limit,
        .btl_max_send_size = (size_t) params->max_send_size,
        .btl_exclusivity = (uint32_t) params->exclusivity,
        /* osc/rdma takes the BTL of least latency. Under the MTL that must be ours, because the
         * shared-memory BTL needs the target to be in MPI. osc/rdma ignores a BTL whose latency is
         * INT_MAX, so the cap leaves room for giving way in a tie. */
        .btl_latency =
            rdmud_is_named_as_mtl() ? 0 : (uint32_t) RDMUD_MIN(params->latency, INT_MAX / 2),
        .btl_bandwidth = 0 == megabits ? UNKNOWN_MEGABITS : megabits,
        /* With SEND_INPLACE, a contiguous send that has to wait needs only the smallest
         * descriptor. */
        .btl_flags =
            MCA_BTL_FLAGS_SEND | (mca_btl_rdmud_limits_lists() ? MCA_BTL_FLAGS_SEND_INPLACE : 0),
        .btl_add_procs = add_procs,
        .btl_del_procs = del_procs,
        .btl_finalize = finalize,
        .btl_alloc = mca_btl_rdmud_alloc,
        .btl_free = mca_btl_rdmud_free,
        .btl_prepare_src = mca_btl_rdmud_prepare_src,
        .btl_send = mca_btl_rdmud_send,
        .btl_sendi = mca_btl_rdmud_sendi,
        .btl_dump = mca_btl_base_dump,
    };
    mca_btl_rdmud_rma_offer(&mca_btl_rdmud_modules[index],
                            &rdmud_main_context()->open.ports[index]);
    live_modules++;
    return &mca_btl_rdmud_modules[index];
}
