#include "ompi_config.h"

#include "common_rdmud/ompi/selection.h"

#include "common_rdmud/diagnostics/messages.h"

#include "ompi/mca/pml/base/base.h"
#include "opal/constants.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/runtime/opal_progress.h"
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
        return NULL != registered && rdmud_is_named_in(*registered);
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

static const char *outermost_pml(void)
{
    return mca_pml_base_selected_component.pmlm_version.mca_component_name;
}

/* Message logging renames the winner to "ob1]v[pessimist". */
bool rdmud_pml_is_watched(void)
{
    return 0 == strcmp("monitoring", outermost_pml()) || NULL != strchr(outermost_pml(), ']');
}

const char *rdmud_chosen_pml(void)
{
    /* Only the winner is left in the framework's list. */
    opal_list_t *open = &ompi_pml_base_framework.framework_components;
    if (rdmud_pml_is_watched() && !opal_list_is_empty(open)) {
        return ((const mca_base_component_list_item_t *) opal_list_get_first(open))
            ->cli_component->mca_component_name;
    }
    return outermost_pml();
}

static struct {
    bool is_on;
    bool wants_btl;
    bool wants_mtl;
} watch;

static int check_selection(void)
{
    const char *pml = rdmud_chosen_pml();
    if ('\0' == pml[0]) {
        return 0;
    }
    rdmud_end_watching_selection();
    bool is_served =
        (watch.wants_btl && 0 == strcmp(pml, "ob1")) || (watch.wants_mtl && 0 == strcmp(pml, "cm"));
    if (!is_served && 0 == OPAL_PROC_MY_NAME.vpid) {
        RDMUD_HELP("other-pml", watch.wants_mtl ? "MTL" : "BTL", pml,
                   watch.wants_mtl ? "cm --mca mtl rdmud" : "ob1 --mca btl rdmud,self");
    }
    return 0;
}

/* The check is a progress callback, because MPI_Init makes progress after choosing the PML, while
 * it waits for the other ranks. */
void rdmud_watch_selection(bool is_named_as_btl)
{
    watch.wants_btl = is_named_as_btl;
    watch.wants_mtl = rdmud_is_named_as_mtl();
    if (!watch.is_on && (watch.wants_btl || watch.wants_mtl)) {
        watch.is_on = OPAL_SUCCESS == opal_progress_register(check_selection);
    }
}

void rdmud_end_watching_selection(void)
{
    if (watch.is_on) {
        watch.is_on = false;
        (void) opal_progress_unregister(check_selection);
    }
}
