#include "ompi_config.h"

#include "workarounds/btl/ob1_truncation.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/base/pml_base_request.h"

enum {
    LONGEST_FRONT = 1024 /* bytes of ob1's record before its remote handle */
};

/* The layout of what comes just before the remote handle. */
typedef struct ob1_get {
    size_t length;
    size_t unused_remainder;
    const mca_pml_base_request_t *receive;
    uint32_t unused_retries;
    const void *unused_callback;
    uint64_t offset; /* in the message */
    const void *local;
    const void *unused_local_handle;
    uint64_t remote;
} ob1_get_t;

void mca_btl_rdmud_fit_get_to_receive(rdmud_rma_t *get, const void *fragment,
                                      const void *remote_handle)
{
    uintptr_t front = (uintptr_t) remote_handle - (uintptr_t) fragment;
    if (front < sizeof(ob1_get_t) || front > LONGEST_FRONT) {
        return;
    }
    ob1_get_t found;
    memcpy(&found, (const uint8_t *) remote_handle - sizeof(found), sizeof(found));
    if (found.length == get->length && found.local == get->local && found.remote == get->remote) {
        uint64_t room = found.receive->req_count * found.receive->req_datatype->super.size;
        get->length = RDMUD_MIN(get->length, room - RDMUD_MIN(room, found.offset));
    }
}
