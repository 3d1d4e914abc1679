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

static _Thread_local bool is_admitted;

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

pretend_device_t pretend_device = {.admit_thread = admit_thread, .claim_rdma = claim_rdma};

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
    return holds(address)
               ? pretend_device.shadow + ((const unsigned char *) address - pretend_device.memory)
               : (void *) address;
}

static int check_addr(const void *address, int *device, uint64_t *flags)
{
    pretend_device.last_asker = __builtin_return_address(0);
    *device = holds(address) ? 0 : MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags = 0;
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
    memmove(bytes_at(to), bytes_at(from), size);
    return OPAL_SUCCESS;
}

/* ob1 makes streams and events as it starts, but uses them only for BTLs that ask it to. */
static int create_stream(UNUSED int device, opal_accelerator_stream_t **stream)
{
    *stream = OBJ_NEW(opal_accelerator_stream_t);
    return OPAL_SUCCESS;
}

static int create_event(UNUSED int device, opal_accelerator_event_t **event)
{
    *event = OBJ_NEW(opal_accelerator_event_t);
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

static opal_accelerator_base_module_t *start(void)
{
    static opal_accelerator_base_module_t module = {.check_addr = check_addr,
                                                    .mem_copy = copy,
                                                    .mem_move = copy,
                                                    .create_stream = create_stream,
                                                    .create_event = create_event,
                                                    .host_register = host_register,
                                                    .host_unregister = host_unregister};
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    pretend_device.memory = mmap(NULL, PRETEND_SIZE, PROT_NONE, flags, -1, 0);
    pretend_device.shadow = mmap(NULL, PRETEND_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
    require(MAP_FAILED != pretend_device.memory && MAP_FAILED != pretend_device.shadow,
            "it cannot map its memory");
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
