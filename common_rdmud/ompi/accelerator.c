#include "opal_config.h"

#include "common_rdmud/ompi/accelerator.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/compat.h"

#include <stdlib.h>
#include <string.h>

/* The accelerator is asked too, because a buffered send's convertor keeps its flag when it is
 * pointed at the copy in host memory. */
uint8_t *rdmud_convertor_device_bytes(const opal_convertor_t *convertor)
{
    if (!rdmud_convertor_is_on_device(convertor) || opal_convertor_need_buffers(convertor)) {
        return NULL;
    }
    uint8_t *bytes = convertor->pBaseBuf + convertor->pDesc->true_lb;
    return rdmud_is_on_device(bytes) ? bytes : NULL;
}

#if OPAL_MAJOR_VERSION >= 5

#    include "opal/mca/accelerator/base/base.h"
#    include "opal/util/error.h"

enum {
    ANY_DEVICE = MCA_ACCELERATOR_NO_DEVICE_ID
};

static bool is_page_locked;

bool rdmud_may_meet_device_memory(void)
{
    return 0
           != strcmp("null",
                     opal_accelerator_base_selected_component.base_version.mca_component_name);
}

/* An address that the accelerator cannot classify counts as host memory, as it does for a
 * convertor. */
bool rdmud_is_on_device(const void *address)
{
    int device = ANY_DEVICE;
    uint64_t flags = 0;
    return opal_accelerator.check_addr(address, &device, &flags) > 0;
}

uint64_t rdmud_device_buffer_id(const void *address)
{
    int device = ANY_DEVICE;
    uint64_t flags = 0;
    opal_accelerator_buffer_id_t id = 0;
    bool is_known = opal_accelerator.check_addr(address, &device, &flags) > 0
                    && 0 == (flags & MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY)
                    && OPAL_SUCCESS == opal_accelerator.get_buffer_id(device, address, &id);
    return is_known ? id : 0;
}

void rdmud_accelerator_open(void *host, size_t length)
{
    (void) mca_base_framework_open(&opal_accelerator_base_framework, 0);
    is_page_locked = OPAL_SUCCESS == opal_accelerator.host_register(ANY_DEVICE, host, length);
}

void rdmud_accelerator_close(void *host)
{
    if (is_page_locked) {
        (void) opal_accelerator.host_unregister(ANY_DEVICE, host);
    }
    (void) mca_base_framework_close(&opal_accelerator_base_framework);
}

static void check(const rdmud_device_copy_t *copy, int status)
{
    if (OPAL_SUCCESS != status) {
        RDMUD_FATAL("device-copy", (unsigned long) copy->length, copy->device,
                    opal_strerror(status));
    }
}

/* The accelerator's arguments for a copy, before and after its stream. */
#    define ENDS_OF(copy)                                                             \
        ANY_DEVICE, ANY_DEVICE, (copy)->is_to_device ? (copy)->device : (copy)->host, \
            (copy)->is_to_device ? (copy)->host : (copy)->device, (copy)->length
#    define WAY_OF(copy) \
        ((copy)->is_to_device ? MCA_ACCELERATOR_TRANSFER_HTOD : MCA_ACCELERATOR_TRANSFER_DTOH)

void rdmud_device_copy(const rdmud_device_copy_t *copy)
{
    check(copy, opal_accelerator.mem_copy(ENDS_OF(copy), WAY_OF(copy)));
}

static int create_event(rdmud_device_event_t **event)
{
#    if OPAL_MAJOR_VERSION >= 6
    return opal_accelerator.create_event(ANY_DEVICE, event, false);
#    else
    return opal_accelerator.create_event(ANY_DEVICE, event);
#    endif
}

void rdmud_device_copy_start(const rdmud_device_copy_t *copy, rdmud_device_stream_t **stream,
                             rdmud_device_event_t **event)
{
    if (NULL == *stream) {
        check(copy, opal_accelerator.create_stream(ANY_DEVICE, stream));
    }
    if (NULL == *event) {
        check(copy, create_event(event));
    }
    check(copy, opal_accelerator.mem_copy_async(ENDS_OF(copy), *stream, WAY_OF(copy)));
    check(copy, opal_accelerator.record_event(ANY_DEVICE, *event, *stream));
}

bool rdmud_device_copy_is_done(const rdmud_device_copy_t *copy, rdmud_device_event_t *event)
{
    int status = opal_accelerator.query_event(ANY_DEVICE, event);
    if (OPAL_ERR_RESOURCE_BUSY == status) {
        return false;
    }
    check(copy, status);
    return true;
}

void rdmud_accelerator_release(void *object)
{
    opal_object_t *base = object;
    if (NULL != base) {
        OBJ_RELEASE(base);
    }
}

#else /* Open MPI 4.1 has no accelerators, and configure refuses its CUDA builds. */

#    define UNUSED __attribute__((unused))

bool rdmud_may_meet_device_memory(void)
{
    return false;
}

bool rdmud_is_on_device(UNUSED const void *address)
{
    return false;
}

/* So nothing calls the rest. */

uint64_t rdmud_device_buffer_id(UNUSED const void *address)
{
    abort();
}

void rdmud_accelerator_open(UNUSED void *host, UNUSED size_t length)
{
    abort();
}

void rdmud_accelerator_close(UNUSED void *host)
{
    abort();
}

void rdmud_device_copy(UNUSED const rdmud_device_copy_t *copy)
{
    abort();
}

void rdmud_device_copy_start(UNUSED const rdmud_device_copy_t *copy,
                             UNUSED rdmud_device_stream_t **stream,
                             UNUSED rdmud_device_event_t **event)
{
    abort();
}

bool rdmud_device_copy_is_done(UNUSED const rdmud_device_copy_t *copy,
                               UNUSED rdmud_device_event_t *event)
{
    abort();
}

void rdmud_accelerator_release(UNUSED void *object)
{
    abort();
}

#endif
