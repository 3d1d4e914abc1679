#include "opal_config.h"

#include "common_rdmud/accelerator.h"

#if OPAL_MAJOR_VERSION >= 5
#    include "opal/mca/accelerator/base/base.h"
#endif

#include <string.h>

bool rdmud_may_meet_device_memory(void)
{
#if OPAL_MAJOR_VERSION >= 5
    return 0
           != strcmp("null",
                     opal_accelerator_base_selected_component.base_version.mca_component_name);
#else
    return 0 != OPAL_CUDA_SUPPORT;
#endif
}
