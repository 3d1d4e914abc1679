#include "workarounds/mtl/pml_bypass.h"

#include "common_rdmud/ompi/accelerator.h"
#include "common_rdmud/ompi/selection.h"
#include "mtl_rdmud/mtl_rdmud_progress.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"
#include "mtl_rdmud/mtl_rdmud_send.h"

#include "ompi/datatype/ompi_datatype.h"
#include "opal/class/opal_free_list.h"

enum {
    RECEIVES_PER_BLOCK = 64,
    POLLS_PER_OPAL_PROGRESS = 8,
};

typedef struct receive {
    ompi_request_t super;
    mtl_request_t mtl;
    /* A request is recycled once it has been both completed and freed, and this is set by whichever
     * comes first. As in pml/cm, no lock guards it. Only a request from before a session turned
     * threads on could need one. */
    bool is_completed_or_freed;
} receive_t;

static opal_free_list_t receives;
static bool has_receives;
static ompi_request_wait_fn_t replaced_wait;

static inline bool suits(const ompi_datatype_t *type)
{
    return 0 != (type->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS) && mtl_fast_path_is_open();
}

static inline mtl_data_t data_of(const void *buffer, size_t count, const ompi_datatype_t *type)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the buffer may be MPI_BOTTOM, which is NULL */
    return mtl_data_at((void *) ((uintptr_t) buffer + (uintptr_t) type->super.true_lb),
                       count * type->super.size);
}

static inline bool is_ordinary(mca_pml_base_send_mode_t mode)
{
    return MCA_PML_BASE_SEND_STANDARD == mode || MCA_PML_BASE_SEND_READY == mode;
}

static int bypass_send(const void *buffer, size_t count, ompi_datatype_t *type, int destination,
                       int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    if (RDMUD_LIKELY(is_ordinary(mode) && suits(type)
                     && mtl_send_fast(comm, destination, tag, data_of(buffer, count, type)))) {
        return OMPI_SUCCESS;
    }
    return mtl_pml.pml_send(buffer, count, type, destination, tag, mode, comm);
}

static int bypass_isend(const void *buffer, size_t count, ompi_datatype_t *type, int destination,
                        int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                        ompi_request_t **request)
{
    mtl_data_t data = data_of(buffer, count, type);
    if (RDMUD_LIKELY(is_ordinary(mode) && suits(type) && data.length < MTL_LEAST_IN_PLACE
                     && mtl_send_fast(comm, destination, tag, data))) {
        *request = &ompi_request_empty;
        return OMPI_SUCCESS;
    }
    return mtl_pml.pml_isend(buffer, count, type, destination, tag, mode, comm, request);
}

static inline void recycle(receive_t *receive)
{
    ompi_communicator_t *comm = receive->super.req_mpi_object.comm;
    OMPI_REQUEST_FINI(&receive->super);
    opal_free_list_return(&receives, &receive->super.super);
    OBJ_RELEASE(comm);
}

static void complete_receive(mca_mtl_request_t *request)
{
    receive_t *receive = RDMUD_CONTAINER_OF(request, receive_t, mtl.super);
    if (RDMUD_UNLIKELY(receive->is_completed_or_freed)) {
        recycle(receive);
    } else {
        receive->is_completed_or_freed = true;
        (void) ompi_request_complete(&receive->super, true);
    }
}

static int free_receive(ompi_request_t **request)
{
    receive_t *receive = (receive_t *) *request;
    *request = MPI_REQUEST_NULL;
    if (RDMUD_LIKELY(receive->is_completed_or_freed)) {
        recycle(receive);
    } else {
        receive->is_completed_or_freed = true;
    }
    return OMPI_SUCCESS;
}

static int cancel_receive(ompi_request_t *request, int flag)
{
    return mtl_receive_cancel(NULL, &((receive_t *) request)->mtl.super, flag);
}

static void construct_receive(receive_t *receive)
{
    receive->super.req_type = OMPI_REQUEST_PML;
    receive->super.req_free = free_receive;
    receive->super.req_cancel = cancel_receive;
    receive->super.req_persistent = false;
    receive->mtl.super.ompi_req = &receive->super;
    receive->mtl.super.completion_callback = complete_receive;
    receive->mtl.context = mtl_contexts;
    receive->mtl.data.convertor = NULL;
}

static OBJ_CLASS_INSTANCE(receive_t, ompi_request_t, construct_receive, NULL);

/* Returns NULL if pml/cm must do it. */
static RDMUD_IN_LINE receive_t *post(void *buffer, size_t count, const ompi_datatype_t *type,
                                     int source, int tag, ompi_communicator_t *comm,
                                     bool is_blocking)
{
    receive_t *receive = suits(type) ? (receive_t *) opal_free_list_get_st(&receives) : NULL;
    if (RDMUD_UNLIKELY(NULL == receive)) {
        return NULL;
    }
    OBJ_RETAIN(comm);
    receive->super.req_mpi_object.comm = comm;
    receive->super.req_complete = REQUEST_PENDING;
    receive->super.req_state = OMPI_REQUEST_ACTIVE;
    receive->super.req_complete_cb = NULL;
    receive->super.req_status.MPI_ERROR = MPI_SUCCESS; /* read even while it is pending */
    receive->super.req_status._cancelled = false;
    receive->is_completed_or_freed = false;
    mtl_data_t data = data_of(buffer, count, type);
    receive->mtl.data.bytes = data.bytes;
    receive->mtl.data.length = data.length;
    receive->mtl.references = 1;
    mtl_receive_start_fast(&receive->mtl, comm, mtl_pattern_of(comm, source, tag), is_blocking);
    return receive;
}

static int bypass_irecv(void *buffer, size_t count, ompi_datatype_t *type, int source, int tag,
                        ompi_communicator_t *comm, ompi_request_t **request)
{
    receive_t *receive = post(buffer, count, type, source, tag, comm, false);
    if (RDMUD_UNLIKELY(NULL == receive)) {
        return mtl_pml.pml_irecv(buffer, count, type, source, tag, comm, request);
    }
    *request = &receive->super;
    return OMPI_SUCCESS;
}

/* Only the MTL can complete the receive, so most polls skip Open MPI's loop over all components.
 * The count runs on from one receive to the next, so that the others never starve. A process that
 * shares its core skips none, since that loop is what yields it. */
static RDMUD_IN_LINE void await(const receive_t *receive)
{
    static unsigned polls;
    while (!REQUEST_COMPLETE(&receive->super)) {
        if (RDMUD_LIKELY(!opal_progress_yield_when_idle
                         && 0 != ++polls % POLLS_PER_OPAL_PROGRESS)) {
            (void) mtl_progress();
        } else {
            opal_progress();
        }
    }
}

/* Open MPI's own function sees to other requests, and to a receive that has failed. */
static int bypass_wait(ompi_request_t **request, ompi_status_public_t *status)
{
    receive_t *receive = (receive_t *) *request;
    if (free_receive != receive->super.req_free || opal_using_threads()) {
        return replaced_wait(request, status);
    }
    await(receive);
    if (RDMUD_UNLIKELY(MPI_SUCCESS != receive->super.req_status.MPI_ERROR)) {
        return replaced_wait(request, status);
    }
    if (MPI_STATUS_IGNORE != status) {
        OMPI_COPY_STATUS(status, receive->super.req_status, false);
    }
    *request = MPI_REQUEST_NULL;
    recycle(receive);
    return OMPI_SUCCESS;
}

static int bypass_recv(void *buffer, size_t count, ompi_datatype_t *type, int source, int tag,
                       ompi_communicator_t *comm, ompi_status_public_t *status)
{
    receive_t *receive = post(buffer, count, type, source, tag, comm, true);
    if (RDMUD_UNLIKELY(NULL == receive)) {
        return mtl_pml.pml_recv(buffer, count, type, source, tag, comm, status);
    }
    await(receive);
    if (MPI_STATUS_IGNORE != status) {
        OMPI_COPY_STATUS(status, receive->super.req_status, false);
    }
    int error = receive->super.req_status.MPI_ERROR;
    recycle(receive);
    return error;
}

/* The accelerator is asked last, since pml/cm will ask it again about whatever we decline. */
static bool suits_host(const void *buffer, const ompi_datatype_t *type)
{
    return suits(type) && !rdmud_is_on_device(buffer);
}

/* With an accelerator, these four functions go into the table. They leave device memory to
 * pml/cm. */

static int checked_send(const void *buffer, size_t count, ompi_datatype_t *type, int destination,
                        int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    mca_pml_base_module_send_fn_t call = suits_host(buffer, type) ? bypass_send : mtl_pml.pml_send;
    return call(buffer, count, type, destination, tag, mode, comm);
}

static int checked_isend(const void *buffer, size_t count, ompi_datatype_t *type, int destination,
                         int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                         ompi_request_t **request)
{
    mca_pml_base_module_isend_fn_t call =
        suits_host(buffer, type) ? bypass_isend : mtl_pml.pml_isend;
    return call(buffer, count, type, destination, tag, mode, comm, request);
}

static int checked_recv(void *buffer, size_t count, ompi_datatype_t *type, int source, int tag,
                        ompi_communicator_t *comm, ompi_status_public_t *status)
{
    mca_pml_base_module_recv_fn_t call = suits_host(buffer, type) ? bypass_recv : mtl_pml.pml_recv;
    return call(buffer, count, type, source, tag, comm, status);
}

static int checked_irecv(void *buffer, size_t count, ompi_datatype_t *type, int source, int tag,
                         ompi_communicator_t *comm, ompi_request_t **request)
{
    mca_pml_base_module_irecv_fn_t call =
        suits_host(buffer, type) ? bypass_irecv : mtl_pml.pml_irecv;
    return call(buffer, count, type, source, tag, comm, request);
}

void mtl_bypass_offer(mca_pml_base_module_t *pml)
{
    if (0 == mtl_params.pml_bypass || rdmud_pml_is_watched()) {
        return;
    }
    OBJ_CONSTRUCT(&receives, opal_free_list_t);
    if (OPAL_SUCCESS
        != opal_free_list_init(&receives, sizeof(receive_t), _Alignof(receive_t),
                               OBJ_CLASS(receive_t), 0, 0, 0, -1, RECEIVES_PER_BLOCK, NULL, 0, NULL,
                               NULL, NULL)) {
        OBJ_DESTRUCT(&receives);
        return;
    }
    has_receives = true;
    bool must_check = rdmud_may_meet_device_memory();
    pml->pml_send = must_check ? checked_send : bypass_send;
    pml->pml_isend = must_check ? checked_isend : bypass_isend;
    pml->pml_recv = must_check ? checked_recv : bypass_recv;
    pml->pml_irecv = must_check ? checked_irecv : bypass_irecv;
    replaced_wait = ompi_request_functions.req_wait;
    ompi_request_functions.req_wait = bypass_wait;
}

void mtl_bypass_finish(void)
{
    if (has_receives) {
        has_receives = false;
        ompi_request_functions.req_wait = replaced_wait;
        OBJ_DESTRUCT(&receives);
    }
}
