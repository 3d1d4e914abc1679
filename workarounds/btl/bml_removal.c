#include "workarounds/btl/bml_removal.h"

#include "ompi/mca/bml/base/base.h"

void rdmud_bml_remove(const opal_proc_t *proc)
{
    ompi_proc_t *whole = (ompi_proc_t *) proc;
    if (NULL != whole->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML]) {
        (void) mca_bml.bml_del_procs(1, &whole);
    }
}
