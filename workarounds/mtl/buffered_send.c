#include "workarounds/mtl/buffered_send.h"

typedef struct copy {
    mtl_request_t send;
    struct ompi_communicator_t *comm;
} copy_t;

static int isend_init(const void *buffer, size_t count, struct ompi_datatype_t *type,
                      int destination, int tag, mca_pml_base_send_mode_t mode,
                      struct ompi_communicator_t *comm, ompi_request_t **request)
{
    return mtl_pml.pml_isend_init(
        buffer, count, type, destination, tag,
        MCA_PML_BASE_SEND_BUFFERED == mode ? MTL_SEND_PERSISTENT_BUFFERED : mode, comm, request);
}

void mtl_buffered_offer(mca_pml_base_module_t *pml)
{
    pml->pml_isend_init = isend_init;
}

static void free_copy(mca_mtl_request_t *request)
{
    copy_t *copy = (copy_t *) request;
    if (NULL != copy->send.data.bytes) {
        rdmud_bsend_free(copy->comm, copy->send.data.bytes);
    }
    free(copy);
}

mtl_request_t *mtl_buffered_copy(struct ompi_communicator_t *comm, const mtl_data_t *data)
{
    void *bytes = 0 == data->length ? NULL : rdmud_bsend_allocate(comm, data->length);
    if (NULL == bytes && 0 != data->length) {
        return NULL;
    }
    copy_t *copy = mtl_allocate(sizeof(*copy));
    copy->comm = comm;
    copy->send = (mtl_request_t){.super.completion_callback = free_copy,
                                 .data = mtl_data_at(bytes, data->length)};
    mtl_data_copy(&copy->send.data, data);
    return &copy->send;
}
