#include "workarounds/btl/ob1_ties.h"

#include "common_rdmud/ompi/selection.h"

#include "opal/mca/btl/base/base.h"

#include <string.h>

static bool is_tied_with_another_btl(const mca_btl_base_module_t *btl)
{
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        const mca_btl_base_module_t *other = item->btl_module;
        if (other->btl_component != btl->btl_component
            && other->btl_exclusivity == btl->btl_exclusivity
            && other->btl_latency == btl->btl_latency) {
            return true;
        }
    }
    return false;
}

void mca_btl_rdmud_give_way_in_ties(mca_btl_base_module_t *btl)
{
    while (is_tied_with_another_btl(btl) && 0 == strcmp("ob1", rdmud_chosen_pml())) {
        btl->btl_latency++;
    }
}
