#include "ompi_config.h"

#include "workarounds/common/layout.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/base/pml_base_request.h"
#include "ompi/message/message.h"
#include "ompi/runtime/params.h"
#include "ompi/win/win.h"
#include "opal/mca/base/mca_base_pvar.h"
#include "opal/mca/base/mca_base_vari.h"
#include "opal/mca/btl/base/base.h"
#include "opal/mca/rcache/rcache.h"
#if OPAL_MAJOR_VERSION >= 5
#    include "opal/runtime/opal_params_core.h"
#else
#    include "opal/runtime/opal_params.h"
#endif

#include <stdio.h>

/* These options change what no class describes. CUDA moves the last fields of a BTL module, and
 * sparse groups change the inline code that finds a rank's process. OPAL_CUDA_GDR_SUPPORT alone may
 * differ: rdmud leaves zero the fields that it moves, and they stay within the module's padding. */
static bool an_option_differs(char *how, size_t size)
{
    const struct {
        const char *name;
        bool is_running, is_built;
    } options[] = {{"CUDA", opal_built_with_cuda_support, OPAL_CUDA_SUPPORT},
                   {"sparse groups", ompi_have_sparse_group_storage, OMPI_GROUP_SPARSE}};
    for (size_t i = 0; i < sizeof(options) / sizeof(options[0]); i++) {
        if (options[i].is_running != options[i].is_built) {
            (void) snprintf(how, size, "it was configured %s %s, unlike rdmud's headers",
                            options[i].is_running ? "with" : "without", options[i].name);
            return true;
        }
    }
    return false;
}

/* Every class that rdmud or Open MPI's inline code embeds or looks into. A class comes after those
 * that it contains, so that the first difference is the cause of the others. */
static bool a_class_differs(char *how, size_t size)
{
#define CLASS(type)                   \
    {                                 \
        OBJ_CLASS(type), sizeof(type) \
    }
    static const struct {
        const opal_class_t *running;
        size_t built_size;
    } classes[] = {
        CLASS(opal_object_t),
        CLASS(opal_mutex_t),
        CLASS(opal_list_item_t),
        CLASS(opal_list_t),
        CLASS(opal_free_list_item_t),
        CLASS(opal_free_list_t),
        CLASS(opal_hash_table_t),
        CLASS(opal_bitmap_t),
        CLASS(opal_datatype_t),
        CLASS(opal_convertor_t),
        CLASS(opal_proc_t),
        CLASS(mca_base_component_list_item_t),
        CLASS(mca_base_var_file_value_t),
        CLASS(mca_base_pvar_t),
        CLASS(mca_btl_base_descriptor_t),
        CLASS(mca_btl_base_selected_module_t),
        CLASS(mca_rcache_base_registration_t),
        CLASS(ompi_proc_t),
        CLASS(ompi_group_t),
        CLASS(ompi_datatype_t),
        CLASS(ompi_request_t),
        CLASS(ompi_message_t),
        CLASS(ompi_communicator_t),
        CLASS(ompi_win_t),
        CLASS(mca_pml_base_request_t),
    };
    for (size_t i = 0; i < sizeof(classes) / sizeof(classes[0]); i++) {
        const opal_class_t *running = classes[i].running;
        if (running->cls_sizeof != classes[i].built_size) {
            (void) snprintf(how, size, "its %s has %zu bytes, and %zu in rdmud's headers",
                            running->cls_name, running->cls_sizeof, classes[i].built_size);
            return true;
        }
    }
    return false;
}

bool rdmud_layout_differs(char *how, size_t size)
{
    return an_option_differs(how, size) || a_class_differs(how, size);
}
