#include "workarounds/btl/bml_removal.h"

#include "ompi/mca/bml/base/base.h"

void rdmud_bml_remove(const opal_proc_t *proc)
{
    ompi_proc_t *whole = (ompi_proc_t *) proc;
    if (NULL != whole->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML]) {
        /* bml/r2 releases a reference here, but takes none for an endpoint that it adds lazily. */
        OBJ_RETAIN(whole);
        (void) mca_bml.bml_del_procs(1, &whole);
    }
}
