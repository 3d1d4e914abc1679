#include "opal_config.h"

#include "common_rdmud/selection.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/util/argv.h"

#include <string.h>

bool rdmud_is_named_in(const char *selection)
{
    if (NULL == selection || '^' == selection[0]) {
        return false;
    }
    bool named = false;
    char **names = opal_argv_split(selection, ',');
    for (char **name = names; NULL != name && NULL != *name; name++) {
        named |= 0 == strcmp(*name, "rdmud");
    }
    opal_argv_free(names);
    return named;
}

bool rdmud_is_named_as_mtl(void)
{
    const char **registered = NULL;
    int index = mca_base_var_find("ompi", "mtl", NULL, NULL);
    if (index >= 0 && OPAL_SUCCESS == mca_base_var_get_value(index, &registered, NULL, NULL)) {
        return rdmud_is_named_in(*registered);
    }
    /* Registering it for a moment reads it from wherever it was set, and loads no other MTL. */
    static char *selection;
    selection = NULL;
    index = mca_base_var_register("ompi", "mtl", NULL, NULL, "The MTL components to consider",
                                  MCA_BASE_VAR_TYPE_STRING, NULL, 0, MCA_BASE_VAR_FLAG_SETTABLE,
                                  OPAL_INFO_LVL_2, MCA_BASE_VAR_SCOPE_ALL_EQ, (void *) &selection);
    bool named = rdmud_is_named_in(selection);
    if (index >= 0) {
        (void) mca_base_var_deregister(index);
    }
    return named;
}
