#include "ompi_config.h"

#include "common_rdmud/compat.h"

#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"
#include "opal/util/output.h"
#if OPAL_MAJOR_VERSION >= 5
#    include "ompi/mca/bml/base/base.h"
#    include "ompi/runtime/ompi_rte.h"
#    include "opal/mca/accelerator/base/base.h"
#    include "opal/mca/pmix/pmix-internal.h"
#    define GLOBAL_SCOPE PMIX_GLOBAL
#else
#    include "ompi/mca/rte/rte.h"
#    include "opal/mca/pmix/pmix.h"
#    define GLOBAL_SCOPE OPAL_PMIX_GLOBAL
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The macros give PMIx codes in 5.0, but success is 0 in both. */

int rdmud_modex_publish(const char *key, void *data, size_t size)
{
    int status = 0;
    OPAL_MODEX_SEND_STRING(status, GLOBAL_SCOPE, (char *) key, data, size);
    return 0 == status ? OPAL_SUCCESS : OPAL_ERROR;
}

int rdmud_modex_fetch(const char *key, const opal_process_name_t *name, void **data, size_t *size)
{
    int status = 0;
    uint8_t *bytes = NULL;
    OPAL_MODEX_RECV_STRING(status, key, name, &bytes, size);
    *data = bytes;
    return 0 == status && NULL != bytes ? OPAL_SUCCESS : OPAL_ERR_NOT_FOUND;
}

/* Under srun of Slurm 22.05, a fence that collects no data can return before other hosts reach it.
 * Only mpirun sets this variable. */
static bool bare_fences_hold(void)
{
    return NULL != getenv("OMPI_COMM_WORLD_SIZE");
}

int rdmud_launcher_fence(bool with_data)
{
    bool collects = with_data || !bare_fences_hold();
#if OPAL_MAJOR_VERSION >= 5
    pmix_info_t collect;
    PMIX_INFO_LOAD(&collect, PMIX_COLLECT_DATA, &collects, PMIX_BOOL);
    int status = with_data ? PMIx_Commit() : 0;
    return 0 == status ? PMIx_Fence(NULL, 0, &collect, 1) : status;
#else
    int status = with_data ? opal_pmix.commit() : 0;
    return 0 == status ? opal_pmix.fence(NULL, collects) : status;
#endif
}

void rdmud_host_name(const opal_proc_t *proc, char *text, size_t size)
{
    char *name = opal_get_proc_hostname(proc);
    (void) snprintf(text, size, "%s", NULL == name ? "unknown" : name);
#if OPAL_MAJOR_VERSION >= 5
    free(name);
#endif
}

void rdmud_start_btls(bool progress_threads, bool mpi_threads)
{
#if OPAL_MAJOR_VERSION >= 5
    (void) mca_bml_base_init(progress_threads, mpi_threads);
#else
    (void) progress_threads; /* MPI_Init has done it */
    (void) mpi_threads;
#endif
}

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

bool rdmud_finalize_had_fence(void)
{
    /* The last MPI_Session_finalize of 5.0 closes them too, in another state. */
    return bare_fences_hold() && !ompi_async_mpi_finalize
           && ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_STARTED
           && ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_COMPLETED;
}

void rdmud_abort_job(void)
{
    ompi_rte_abort(1, NULL);
    _exit(1);
}
