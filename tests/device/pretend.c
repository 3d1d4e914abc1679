#include "opal_config.h"

#include "tests/device/pretend.h"

#include "opal/constants.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/btl/base/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define UNUSED __attribute__((unused))

/* A stream holds the copy that was started last, until an event is recorded behind it. */
typedef struct pending {
    opal_object_t super;
    void *unused_handle;
    void *to;
    const void *from;
    size_t size;
    bool was_asked;
} pending_t;
static OBJ_CLASS_INSTANCE(pending_t, opal_object_t, NULL, NULL);

static _Thread_local bool is_admitted;
static opal_accelerator_buffer_id_t buffer_id = 1;

static void admit_thread(void)
{
    is_admitted = true;
}

static void claim_rdma(void)
{
    mca_btl_base_selected_module_t *selected;
    OPAL_LIST_FOREACH(selected, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        if (0 == strcmp("self", selected->btl_component->btl_version.mca_component_name)) {
            selected->btl_module->btl_flags |= MCA_BTL_FLAGS_ACCELERATOR_GET;
        }
    }
}

pretend_device_t pretend_device;

static void require(bool condition, const char *fault)
{
    if (!condition) {
        fprintf(stderr, "pretend device: %s\n", fault);
        abort();
    }
}

static bool holds(const void *address)
{
    require(is_admitted, "a thread that is not the program's called");
    return (uintptr_t) address - (uintptr_t) pretend_device.memory < PRETEND_SIZE;
}

static void *bytes_at(const void *address)
{
    require((uintptr_t) address - (uintptr_t) pretend_device.memory >= pretend_device.freed_size,
            "freed memory was used");
    return holds(address)
               ? pretend_device.shadow + ((const unsigned char *) address - pretend_device.memory)
               : (void *) address;
}

static int check_addr(const void *address, int *device, uint64_t *flags)
{
    pretend_device.last_asker = __builtin_return_address(0);
    *device = holds(address) ? 0 : MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags = pretend_device.is_managed && holds(address) ? MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY : 0;
    return holds(address) ? 1 : 0;
}

static int copy(UNUSED int to_device, UNUSED int from_device, void *to, const void *from,
                size_t size, opal_accelerator_transfer_type_t way)
{
    require((MCA_ACCELERATOR_TRANSFER_HTOD != way || (holds(to) && !holds(from)))
                && (MCA_ACCELERATOR_TRANSFER_DTOH != way || (holds(from) && !holds(to))),
            "a copy goes another way than it says");
    if (pretend_device.is_broken) {
        return OPAL_ERROR;
    }
    pretend_device.copies += holds(to) || holds(from) ? 1 : 0;
    pretend_device.copied_bytes += holds(to) || holds(from) ? size : 0;
    memmove(bytes_at(to), bytes_at(from), size);
    return OPAL_SUCCESS;
}

static int copy_async(UNUSED int to_device, UNUSED int from_device, void *to, const void *from,
                      size_t size, opal_accelerator_stream_t *stream,
                      opal_accelerator_transfer_type_t way)
{
    pending_t *last = (pending_t *) stream;
    require(
        holds(to) != holds(from)
            && way == (holds(to) ? MCA_ACCELERATOR_TRANSFER_HTOD : MCA_ACCELERATOR_TRANSFER_DTOH),
        "a copy goes another way than it says");
    require(NULL == last->to, "a copy has no event behind it");
    *last = (pending_t){last->super, .to = to, .from = from, .size = size};
    pretend_device.unfinished_copies++;
    return OPAL_SUCCESS;
}

static int record_event(UNUSED int device, opal_accelerator_event_t *event,
                        opal_accelerator_stream_t *stream)
{
    pending_t *pending = (pending_t *) event;
    pending_t *last = (pending_t *) stream;
    require(NULL == pending->to, "an event was reused before its copy had finished");
    *pending = (pending_t){pending->super, .to = last->to, .from = last->from, .size = last->size};
    last->to = NULL;
    return OPAL_SUCCESS;
}

static int query_event(UNUSED int device, opal_accelerator_event_t *event)
{
    pending_t *pending = (pending_t *) event;
    if (NULL == pending->to) {
        return OPAL_SUCCESS;
    }
    if (!pending->was_asked || 0 == pretend_device.allowed_copies) {
        pending->was_asked = true;
        return OPAL_ERR_RESOURCE_BUSY;
    }
    int status =
        copy(0, 0, pending->to, pending->from, pending->size, MCA_ACCELERATOR_TRANSFER_UNSPEC);
    pending->to = NULL;
    pretend_device.allowed_copies--;
    pretend_device.unfinished_copies--;
    return status;
}

static void *new_pending(void)
{
    pending_t *pending = OBJ_NEW(pending_t);
    pending->to = NULL;
    return pending;
}

static int create_stream(UNUSED int device, opal_accelerator_stream_t **stream)
{
    *stream = new_pending();
    return OPAL_SUCCESS;
}

static int create_event(UNUSED int device, opal_accelerator_event_t **event)
{
    *event = new_pending();
    return OPAL_SUCCESS;
}

static int host_register(UNUSED int device, UNUSED void *address, UNUSED size_t size)
{
    return OPAL_SUCCESS;
}

static int host_unregister(UNUSED int device, UNUSED void *address)
{
    return OPAL_SUCCESS;
}

static int get_buffer_id(UNUSED int device, const void *address, opal_accelerator_buffer_id_t *id)
{
    *id = buffer_id;
    return holds(address) ? OPAL_SUCCESS : OPAL_ERROR;
}

static void *map(int protection)
{
    void *memory =
        mmap(NULL, PRETEND_SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(MAP_FAILED != memory, "it cannot map its memory");
    return memory;
}

static void reallocate(void)
{
    pretend_device.shadow = map(PROT_READ | PROT_WRITE);
    buffer_id++;
}

static void *pin(const void *address)
{
    if (!pretend_device.can_be_pinned || !holds(address)) {
        return NULL;
    }
    pretend_device.pins++;
    return bytes_at(address);
}

static opal_accelerator_base_module_t *start(void)
{
    static opal_accelerator_base_module_t module = {.check_addr = check_addr,
                                                    .mem_copy = copy,
                                                    .mem_move = copy,
                                                    .mem_copy_async = copy_async,
                                                    .record_event = record_event,
                                                    .query_event = query_event,
                                                    .get_buffer_id = get_buffer_id,
                                                    .create_stream = create_stream,
                                                    .create_event = create_event,
                                                    .host_register = host_register,
                                                    .host_unregister = host_unregister};
    pretend_device = (pretend_device_t){.memory = map(PROT_NONE),
                                        .shadow = map(PROT_READ | PROT_WRITE),
                                        .allowed_copies = SIZE_MAX,
                                        .can_be_pinned = NULL != getenv("PRETEND_CAN_BE_PINNED"),
                                        .admit_thread = admit_thread,
                                        .claim_rdma = claim_rdma,
                                        .reallocate = reallocate,
                                        .pin = pin};
    admit_thread();
    return &module;
}

static void stop(UNUSED opal_accelerator_base_module_t *module)
{
    munmap(pretend_device.memory, PRETEND_SIZE);
    munmap(pretend_device.shadow, PRETEND_SIZE);
}

opal_accelerator_base_component_t mca_accelerator_pretend_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "pretend"},
    .accelerator_init = start,
    .accelerator_finalize = stop,
};
