#include "opal_config.h"

#include "common_rdmud/ompi/accelerator.h"

#include "common_rdmud/diagnostics/messages.h"

#include <string.h>

#if OPAL_MAJOR_VERSION >= 5

#    include "opal/mca/accelerator/base/base.h"
#    include "opal/util/error.h"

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
    int device = MCA_ACCELERATOR_NO_DEVICE_ID;
    uint64_t flags = 0;
    return opal_accelerator.check_addr(address, &device, &flags) > 0;
}

static void copy(void *to, const void *from, size_t length, opal_accelerator_transfer_type_t way)
{
    int status = opal_accelerator.mem_copy(MCA_ACCELERATOR_NO_DEVICE_ID,
                                           MCA_ACCELERATOR_NO_DEVICE_ID, to, from, length, way);
    if (OPAL_SUCCESS != status) {
        RDMUD_FATAL("device-copy", (unsigned long) length,
                    MCA_ACCELERATOR_TRANSFER_HTOD == way ? to : from, opal_strerror(status));
    }
}

void rdmud_copy_from_device(void *host, const void *device, size_t length)
{
    copy(host, device, length, MCA_ACCELERATOR_TRANSFER_DTOH);
}

void rdmud_copy_to_device(void *device, const void *host, size_t length)
{
    copy(device, host, length, MCA_ACCELERATOR_TRANSFER_HTOD);
}

#else /* Open MPI 4.1 has no accelerators, and configure refuses its CUDA builds. */

bool rdmud_may_meet_device_memory(void)
{
    return false;
}

bool rdmud_is_on_device(const void *address)
{
    (void) address;
    return false;
}

void rdmud_copy_from_device(void *host, const void *device, size_t length)
{
    memcpy(host, device, length);
}

void rdmud_copy_to_device(void *device, const void *host, size_t length)
{
    memcpy(device, host, length);
}

#endif
