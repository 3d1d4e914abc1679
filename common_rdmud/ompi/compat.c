#include "ompi_config.h"

#include "common_rdmud/ompi/compat.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"
#include "opal/util/output.h"
#include "opal/util/show_help.h"
#if OPAL_MAJOR_VERSION >= 5
#    include "ompi/runtime/ompi_rte.h"
#    include "opal/mca/pmix/pmix-internal.h"
#    define GLOBAL_SCOPE PMIX_GLOBAL
#else
#    include "ompi/mca/rte/rte.h"
#    include "opal/mca/pmix/pmix.h"
#    define GLOBAL_SCOPE OPAL_PMIX_GLOBAL
#endif

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HELP_FILE "help-rdmud.txt"

/* In 5.0 the modex macros give PMIx's codes and not OPAL's, but 0 means success in both. */

int rdmud_modex_publish(const char *key, void *data, size_t size)
{
    int status = 0;
    OPAL_MODEX_SEND_STRING(status, GLOBAL_SCOPE, (char *) key, data, size);
    return 0 == status ? OPAL_SUCCESS : OPAL_ERROR;
}

#if OPAL_MAJOR_VERSION >= 5

/* Open MPI records a locality only for the processes of this host. */
static bool is_on_this_host(const opal_process_name_t *name)
{
    int status = 0;
    uint16_t locality = 0;
    uint16_t *place = &locality;
    OPAL_MODEX_RECV_VALUE_OPTIONAL(status, PMIX_LOCALITY, name, &place, PMIX_UINT16);
    return 0 == status;
}

/* Open MPI's macro would wait without end for a key that a rank on another host never publishes.
 * For this host, PMIx has a short timeout of its own, which 0 leaves in force. */
int rdmud_modex_fetch(const char *key, const opal_process_name_t *name, int seconds, void **data,
                      size_t *size)
{
    pmix_proc_t proc;
    OPAL_PMIX_CONVERT_NAME(&proc, name);
    seconds = is_on_this_host(name) ? 0 : seconds;
    pmix_info_t timeout;
    PMIX_INFO_LOAD(&timeout, PMIX_TIMEOUT, &seconds, PMIX_INT);
    pmix_value_t *value = NULL;
    *data = NULL;
    if (PMIX_SUCCESS == PMIx_Get(&proc, key, &timeout, 1, &value) && NULL != value) {
        *data = value->data.bo.bytes;
        *size = value->data.bo.size;
        value->data.bo.bytes = NULL;
        PMIX_VALUE_RELEASE(value);
    }
    return NULL != *data ? OPAL_SUCCESS : OPAL_ERR_NOT_FOUND;
}

#else

int rdmud_modex_fetch(const char *key, const opal_process_name_t *name, int seconds, void **data,
                      size_t *size)
{
    (void) seconds; /* Open MPI 4.1 sets a timeout of its own */
    int status = 0;
    uint8_t *bytes = NULL;
    OPAL_MODEX_RECV_STRING(status, key, name, &bytes, size);
    *data = bytes;
    return 0 == status && NULL != bytes ? OPAL_SUCCESS : OPAL_ERR_NOT_FOUND;
}

#endif

/* Whether a fence that collects no data really waits for all ranks. Under srun of Slurm 22.05 it
 * can return before other hosts have reached it. Only mpirun sets this variable. */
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

uint32_t rdmud_job_size(void)
{
    return (uint32_t) ompi_proc_world_size();
}

void rdmud_host_name(const opal_proc_t *proc, char *text, size_t size)
{
    char *name = opal_get_proc_hostname(proc);
    (void) snprintf(text, size, "%s", NULL == name ? "unknown" : name);
#if OPAL_MAJOR_VERSION >= 5
    free(name);
#endif
}

#if OPAL_MAJOR_VERSION >= 6
/* Open MPI 6 knows only the help texts that were compiled into it, so ours are read here. */
static char help_path[PATH_MAX];

void rdmud_help_look_in(const char *folder)
{
    (void) snprintf(help_path, sizeof(help_path), "%s/" HELP_FILE, folder);
}

/* Returns false if the file lacks the topic. */
static bool copy_topic(FILE *file, const char *topic, FILE *copy)
{
    char heading[128];
    (void) snprintf(heading, sizeof(heading), "[%s]\n", topic);
    char *line = NULL;
    size_t room = 0;
    bool found = false;
    while (getline(&line, &room, file) > 0 && !(found && '[' == line[0])) {
        if (found && '#' != line[0]) {
            (void) fputs(line, copy);
        }
        found = found || 0 == strcmp(line, heading);
    }
    free(line);
    return found;
}

char *rdmud_help_text(const char *topic, va_list arguments)
{
    static const char rule[] =
        "--------------------------------------------------------------------------\n";
    char *format = NULL;
    size_t size = 0;
    FILE *copy = open_memstream(&format, &size);
    if (NULL == copy) {
        return NULL;
    }
    (void) fputs(rule, copy);
    FILE *file = fopen(help_path, "re");
    if (NULL == file || !copy_topic(file, topic, copy)) {
        (void) fprintf(copy, "rdmud cannot explain \"%s\" without its " HELP_FILE ".\n", topic);
    }
    if (NULL != file) {
        (void) fclose(file);
    }
    (void) fputs(rule, copy);
    char *text = NULL;
    if (0 != fclose(copy) || vasprintf(&text, format, arguments) < 0) {
        text = NULL;
    }
    free(format);
    return text;
}
#else
void rdmud_help_look_in(const char *folder)
{
    (void) opal_show_help_add_dir(folder);
}

char *rdmud_help_text(const char *topic, va_list arguments)
{
    return opal_show_help_vstring(HELP_FILE, topic, true, arguments);
}
#endif

void rdmud_start_btls(bool progress_threads, bool mpi_threads)
{
#if OPAL_MAJOR_VERSION >= 5
    (void) mca_bml_base_init(progress_threads, mpi_threads);
#else
    (void) progress_threads; /* MPI_Init has done it */
    (void) mpi_threads;
#endif
}

void *rdmud_bsend_allocate(ompi_communicator_t *comm, size_t length)
{
#if OPAL_MAJOR_VERSION >= 6
    void *bytes = mca_pml_base_bsend_request_alloc_buf(comm, length);
    if (NULL != bytes) {
        OBJ_RETAIN(comm);
    }
    return bytes;
#else
    (void) comm;
    return mca_pml_base_bsend_request_alloc_buf(length);
#endif
}

void rdmud_bsend_free(ompi_communicator_t *comm, void *bytes)
{
#if OPAL_MAJOR_VERSION >= 6
    (void) mca_pml_base_bsend_request_free(comm, bytes);
    OBJ_RELEASE(comm);
#else
    (void) comm;
    (void) mca_pml_base_bsend_request_free(bytes);
#endif
}

bool rdmud_finalize_had_fence(void)
{
    /* In 5.0 the last MPI_Session_finalize also closes the components, but with another
     * ompi_mpi_state and without a fence. */
    return bare_fences_hold() && !ompi_async_mpi_finalize
           && ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_STARTED
           && ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_COMPLETED;
}

void rdmud_abort_job(void)
{
    ompi_rte_abort(1, NULL);
    _exit(1);
}
