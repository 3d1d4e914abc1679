#include "btl_rdmud/btl_rdmud_rma.h"

#include "btl_rdmud/btl_rdmud_frag.h"
#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/accelerator.h"
#include "common_rdmud/runtime/failures.h"
#include "common_rdmud/runtime/memory.h"
#include "common_rdmud/runtime/staging.h"
#include "link/trouble.h"
#include "workarounds/btl/ob1_truncation.h"
#include "workarounds/btl/osc_deadlock.h"
#include "workarounds/btl/osc_local_swap.h"
#include "workarounds/common/osc_failures.h"

#include <errno.h>

/* osc/rdma starts one put or get for each contiguous piece, and does not limit how many are under
 * way, so the BTL does. When one is refused, osc/rdma makes progress and tries again. */
enum {
    MOST_ACCESSES = 4096 /* unfinished puts and gets, of all windows and to all peers */
};
static atomic_int accesses;

static bool has_accelerator;

struct mca_btl_base_registration_handle_t {
    /* Open MPI sends peers only the rdmud_handle_t with which this begins, and their copy may be
     * unaligned. */
    rdmud_memory_t memory;
    bool is_for_receive; /* it is the buffer of one of ob1's receives */
};

/* The caller's callback, and its arguments. */
typedef struct completion {
    mca_btl_base_module_t *btl;
    struct mca_btl_base_endpoint_t *endpoint;
    mca_btl_base_registration_handle_t *local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void *context;
    void *data;
} completion_t;

/* One put, get or atomic. It is stored in the data area of a small descriptor, so that it needs no
 * free list of its own. */
typedef struct request {
    union {
        rdmud_operation_t operation;
        rdmud_staged_t staged; /* begins with an operation too */
    };
    completion_t completion;
    bool hides_own_lock;
    bool is_counted;     /* among `accesses` */
    bool is_for_receive; /* of ob1, which may free the local handle if the peer fails */
} request_t;
_Static_assert(sizeof(request_t) <= MCA_BTL_RDMUD_SMALL_SIZE, "small descriptors never run out");

/* osc/rdma updates a short integer through the aligned word around it. */
static rdmud_piece_t in_whole_words(rdmud_piece_t range)
{
    size_t before = (uintptr_t) range.base % sizeof(uint64_t);
    size_t length = (before + range.length + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    return (rdmud_piece_t){(const char *) range.base - before, length};
}

static bool is_on_device(const void *address, size_t size)
{
    return RDMUD_UNLIKELY(has_accelerator) && 0 != size && rdmud_is_on_device(address);
}

static int deregister_mem(mca_btl_base_module_t *btl, mca_btl_base_registration_handle_t *handle)
{
    (void) btl;
    rdmud_memory_deregister(&handle->memory);
    free(handle);
    return OPAL_SUCCESS;
}

static mca_btl_base_registration_handle_t *register_mem(mca_btl_base_module_t *btl,
                                                        struct mca_btl_base_endpoint_t *endpoint,
                                                        void *base, size_t size, uint32_t flags)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): Open MPI's constant */
    bool is_window = MCA_BTL_ENDPOINT_ANY == endpoint;
    rdmud_peer_t *peer = is_window ? NULL : mca_btl_rdmud_peer(endpoint);
    unsigned access = flags & MCA_BTL_REG_FLAG_ACCESS_ANY;
    bool is_message_source = NULL != peer && RDMUD_ACCESS_REMOTE_READ == access;
    bool is_for_receive =
        NULL != peer && (RDMUD_ACCESS_LOCAL_WRITE | RDMUD_ACCESS_REMOTE_WRITE) == access;
    if (is_for_receive) {
        access = RDMUD_ACCESS_LOCAL_WRITE; /* ob1 also asks for remote write, which it would need
                                              only if we refused its get. */
    }
    /* Peers are served by the helper thread, which may not call the accelerator. */
    bool on_device = is_on_device(base, size);
    if (on_device && is_window) {
        RDMUD_FATAL("device-window", (unsigned long) size, base);
    }
    rdmud_piece_t range = {base, size};
    if (0 != (access & RDMUD_ACCESS_REMOTE_ATOMIC) && 0 != size) {
        range = in_whole_words(range);
    }
    mca_btl_base_registration_handle_t *handle = malloc(sizeof(*handle));
    if (NULL == handle
        || !(on_device ? rdmud_memory_register_device : rdmud_memory_register)(
            &handle->memory, rdmud_main_context(), peer, range, access)) {
        rdmud_trouble(RDMUD_TROUBLE_MEMORY, ENOMEM);
        free(handle);
        return NULL;
    }
    handle->is_for_receive = is_for_receive;
    /* ob1 then sends the message in fragments, which is just as fast if no adapter would read it.
     */
    if (is_message_source && !rdmud_memory_is_pinned(&handle->memory)) {
        (void) deregister_mem(btl, handle);
        return NULL;
    }
    return handle;
}

static void count_access(const request_t *request, int change)
{
    if (request->is_counted) {
        atomic_fetch_add_explicit(&accesses, change, memory_order_relaxed);
    }
}

/* ob1 must not hear of the get, for the reason that btl_rdmud_failure.h gives. osc/rdma reads the
 * result of an access whatever its status, and zeros let it go on: they are a free lock, and a
 * window with no memory. */
static RDMUD_OUT_OF_LINE void report_failure(const request_t *request)
{
    const rdmud_rma_t *rma = &request->operation.rma;
    const completion_t *to = &request->completion;
    if (request->is_for_receive) {
        return;
    }
    if (RDMUD_RMA_PUT != rma->kind && NULL != rma->local
        && !is_on_device(rma->local, rma->length)) {
        memset(rma->local, 0, rma->length);
    }
    rdmud_osc_note_lost_access();
    if (NULL != to->callback) {
        to->callback(to->btl, to->endpoint, rma->local, to->local_handle, to->context, to->data,
                     OPAL_ERR_UNREACH);
    }
}

static void on_done(rdmud_operation_t *operation)
{
    request_t *request = RDMUD_CONTAINER_OF(operation, request_t, operation);
    const completion_t *to = &request->completion;
    count_access(request, -1);
    if (RDMUD_UNLIKELY(request->hides_own_lock)) {
        *(uint64_t *) operation->rma.local &= ~RDMUD_OSC_EXCLUSIVE;
    }
    if (rdmud_has_failed(operation->peer)) {
        report_failure(request);
    } else if (NULL != to->callback) {
        /* If only an adapter can read the sender's memory, ob1 now asks for fragments. */
        to->callback(
            to->btl, to->endpoint, operation->rma.local, to->local_handle, to->context, to->data,
            RDMUD_RMA_DONE == operation->rma.status ? OPAL_SUCCESS : OPAL_ERR_NOT_SUPPORTED);
    }
    (void) mca_btl_rdmud_free(to->btl,
                              &RDMUD_CONTAINER_OF(request, mca_btl_rdmud_frag_t, bytes)->base);
}

/* Only osc/rdma's puts and gets count towards MOST_ACCESSES. ob1's gets are bounded by the
 * program's receives, and ob1 would not retry one but have the message sent in fragments. osc/rdma
 * waits for each of its atomics, except for those that release a lock, which it may start from a
 * callback. */
static bool may_be_refused(const rdmud_rma_t *rma, const mca_btl_base_registration_handle_t *local)
{
    return rma->kind < RDMUD_RMA_ADD && (NULL == local || !local->is_for_receive);
}

/* The result of an atomic always goes to a host buffer of osc/rdma. */
static bool involves_device(const rdmud_rma_t *rma, const mca_btl_base_registration_handle_t *local)
{
    if (rma->kind >= RDMUD_RMA_ADD || 0 == rma->length) {
        return false;
    }
    return NULL == local ? is_on_device(rma->local, rma->length)
                         : local->memory.region.is_on_device;
}

static int start(const rdmud_rma_t *rma, const void *remote_handle, const completion_t *completion)
{
    if (RDMUD_UNLIKELY(NULL == completion->endpoint)) { /* osc/rdma does not check for that */
        RDMUD_FATAL("window-unreachable");
    }
    bool is_counted = may_be_refused(rma, completion->local_handle);
    if (is_counted && atomic_load_explicit(&accesses, memory_order_relaxed) >= MOST_ACCESSES) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    mca_btl_base_descriptor_t *descriptor = mca_btl_rdmud_alloc(
        completion->btl, completion->endpoint, MCA_BTL_NO_ORDER, sizeof(request_t), 0);
    if (NULL == descriptor) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    request_t *request = descriptor->des_segments->seg_addr.pval;
    request->completion = *completion;
    request->is_counted = is_counted;
    count_access(request, 1);
    rdmud_operation_t *operation = &request->operation;
    operation->rma = *rma;
    operation->peer = mca_btl_rdmud_peer(completion->endpoint);
    operation->context = rdmud_main_context();
    operation->moved_before = 0;
    operation->on_done = on_done;
    memcpy(&operation->rma.handle, remote_handle, sizeof(rdmud_handle_t));
    request->is_for_receive =
        NULL != completion->local_handle && completion->local_handle->is_for_receive;
    if (request->is_for_receive) {
        mca_btl_rdmud_fit_get_to_receive(&operation->rma, completion->data, remote_handle);
    }
    if (NULL != completion->local_handle) {
        operation->rma.local_region = &completion->local_handle->memory.region;
        operation->rma.is_announced = completion->local_handle->is_for_receive;
    }
    if (RDMUD_UNLIKELY(involves_device(&operation->rma, completion->local_handle))) {
        request->hides_own_lock = false;
        rdmud_operate_on_device(&request->staged);
        return OPAL_SUCCESS;
    }
    request->hides_own_lock = mca_btl_rdmud_waits_for_itself(operation);
    if (!rdmud_operate(operation)) {
        count_access(request, -1);
        (void) mca_btl_rdmud_free(completion->btl, descriptor);
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    return OPAL_SUCCESS;
}

#define DEFINE_TRANSFER(name, rma_kind)                                                           \
    static int name(                                                                              \
        mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint, void *local,        \
        uint64_t remote, mca_btl_base_registration_handle_t *local_handle,                        \
        mca_btl_base_registration_handle_t *remote_handle, size_t size, int flags, int order,     \
        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)                    \
    {                                                                                             \
        (void) flags;                                                                             \
        (void) order;                                                                             \
        rdmud_rma_t rma = {.kind = (rma_kind), .local = local, .remote = remote, .length = size}; \
        return start(&rma, remote_handle,                                                         \
                     &(completion_t){btl, endpoint, local_handle, callback, context, data});      \
    }
DEFINE_TRANSFER(put, RDMUD_RMA_PUT)
DEFINE_TRANSFER(get, RDMUD_RMA_GET)

static int swap_locally(const rdmud_rma_t *rma, const completion_t *to)
{
    mca_btl_rdmud_swap_locally(rma);
    to->callback(to->btl, to->endpoint, rma->local, to->local_handle, to->context, to->data,
                 OPAL_SUCCESS);
    return OPAL_SUCCESS;
}

/* If an atomic is refused as not supported, osc/rdma does it by a get and a put under its own
 * lock. */
static int start_atomic(rdmud_rma_t *rma, int flags, const void *remote_handle,
                        const completion_t *completion)
{
    rma->length = 0 != (flags & MCA_BTL_ATOMIC_FLAG_32BIT) ? sizeof(uint32_t) : sizeof(uint64_t);
    if (0 != (flags & MCA_BTL_ATOMIC_FLAG_FLOAT) || 0 != rma->remote % rma->length) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    if (RDMUD_UNLIKELY(mca_btl_rdmud_is_local_swap(rma, remote_handle))) {
        return swap_locally(rma, completion);
    }
    return start(rma, remote_handle, completion);
}

static int atomic_fop(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                      void *local, uint64_t remote,
                      mca_btl_base_registration_handle_t *local_handle,
                      mca_btl_base_registration_handle_t *remote_handle,
                      mca_btl_base_atomic_op_t op, uint64_t operand, int flags, int order,
                      mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) order;
    static const rdmud_rma_kind_t kinds[MCA_BTL_ATOMIC_LAST] = {
        [MCA_BTL_ATOMIC_ADD] = RDMUD_RMA_ADD,
        [MCA_BTL_ATOMIC_AND] = RDMUD_RMA_AND,
        [MCA_BTL_ATOMIC_OR] = RDMUD_RMA_OR,
        [MCA_BTL_ATOMIC_XOR] = RDMUD_RMA_XOR,
        [MCA_BTL_ATOMIC_SWAP] = RDMUD_RMA_SWAP};
    if (op >= MCA_BTL_ATOMIC_LAST || kinds[op] < RDMUD_RMA_ADD) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    rdmud_rma_t rma = {.kind = kinds[op], .local = local, .remote = remote, .operand = operand};
    return start_atomic(&rma, flags, remote_handle,
                        &(completion_t){btl, endpoint, local_handle, callback, context, data});
}

static int atomic_op(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                     uint64_t remote, mca_btl_base_registration_handle_t *remote_handle,
                     mca_btl_base_atomic_op_t op, uint64_t operand, int flags, int order,
                     mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    return atomic_fop(btl, endpoint, NULL, remote, NULL, remote_handle, op, operand, flags, order,
                      callback, context, data);
}

static int atomic_cswap(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        void *local, uint64_t remote,
                        mca_btl_base_registration_handle_t *local_handle,
                        mca_btl_base_registration_handle_t *remote_handle, uint64_t compare,
                        uint64_t value, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) order;
    rdmud_rma_t rma = {.kind = RDMUD_RMA_COMPARE_SWAP,
                       .local = local,
                       .remote = remote,
                       .operand = value,
                       .compare = compare};
    return start_atomic(&rma, flags, remote_handle,
                        &(completion_t){btl, endpoint, local_handle, callback, context, data});
}

void mca_btl_rdmud_rma_offer(mca_btl_base_module_t *module, const rdmud_port_t *port)
{
    has_accelerator = rdmud_may_meet_device_memory();
    module->btl_flags |= MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS
                         | RDMUD_BTL_FLAGS_REMOTE_COMPLETION;
    module->btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND
                               | MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR
                               | MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP
                               | MCA_BTL_ATOMIC_SUPPORTS_32BIT | MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    module->btl_registration_handle_size = sizeof(rdmud_handle_t);
    module->btl_get_limit = module->btl_put_limit = SIZE_MAX; /* the engine does the cutting */
    module->btl_min_rdma_pipeline_size = SIZE_MAX;            /* so ob1 never puts */
    /* Only an adapter needs the local memory registered, and without connections only to send. */
    size_t gather_threshold = RDMUD_PORT_UDP == port->kind ? SIZE_MAX : RDMUD_LEAST_GATHER - 1;
    bool may_connect = RDMUD_PORT_UDP != port->kind && 0 != rdmud_params.rc_max;
    if (has_accelerator && may_connect && 0 != rdmud_params.gpu_direct) {
        module->btl_flags |= RDMUD_BTL_FLAGS_DEVICE_GET;
    }
    module->btl_get_local_registration_threshold = may_connect ? 0 : SIZE_MAX;
    module->btl_put_local_registration_threshold = may_connect ? 0 : gather_threshold;
    module->btl_register_mem = register_mem;
    module->btl_deregister_mem = deregister_mem;
    module->btl_put = put;
    module->btl_get = get;
    module->btl_atomic_op = atomic_op;
    module->btl_atomic_fop = atomic_fop;
    module->btl_atomic_cswap = atomic_cswap;
}
