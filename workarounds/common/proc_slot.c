#include "workarounds/common/proc_slot.h"

#include "common_rdmud/diagnostics/messages.h"
#include "workarounds/common/release.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool openshmem_uses_padding(void)
{
    rdmud_release_find();
    return rdmud_release_has_fault(RDMUD_RELEASE(4, 1, 0), RDMUD_RELEASE(4, 1, 2))
           && NULL != dlsym(RTLD_DEFAULT, "oshmem_shmem_init");
}

static void construct(opal_object_t *proc)
{
    OBJ_CLASS(ompi_proc_t)->cls_construct(proc);
    *rdmud_proc_slot((ompi_proc_t *) proc) = NULL;
}

/* OBJ_NEW calls the constructors in this array, which the first process's creation has filled.
 * librdmud is never unloaded, so ours can stay there. */
static void wrap_constructor(void)
{
    const opal_class_t *class = OBJ_CLASS(ompi_proc_t);
    for (opal_construct_t *step = class->cls_construct_array; NULL != *step; step++) {
        if (class->cls_construct == *step) {
            *step = construct;
        }
    }
}

void rdmud_proc_slots_claim(void)
{
    if (openshmem_uses_padding()) {
        RDMUD_FATAL("cannot-start", "its MTL",
                    "it can run under OpenSHMEM only from Open MPI 4.1.2 on");
    }
    size_t count = 0;
    ompi_proc_t **procs = ompi_proc_get_allocated(&count);
    if (NULL == procs) {
        RDMUD_FATAL("cannot-start", "the list of processes", strerror(ENOMEM));
    }
    wrap_constructor();
    for (size_t i = 0; i < count; i++) {
        *rdmud_proc_slot(procs[i]) = NULL;
    }
    free((void *) procs);
}
