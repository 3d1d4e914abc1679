#include "ompi_config.h"

#include "workarounds/common/ulfm.h"

#include "common_rdmud/ompi/directory.h"

#include "ompi/communicator/communicator.h"
#include "ompi/runtime/params.h"

atomic_uint rdmud_ulfm_failures;

#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
static void (*watcher)(rdmud_name_t name);
static ompi_comm_rank_failure_callback_t *next_in_chain;

bool rdmud_ulfm_is_on(void)
{
    return ompi_ftmpi_enabled;
}

static void on_rank_failure(ompi_communicator_t *comm, int rank, bool is_remote)
{
    ompi_group_t *group = is_remote ? comm->c_remote_group : comm->c_local_group;
    rdmud_ulfm_failures++;
    watcher(rdmud_name_of(ompi_group_get_proc_name(group, rank)));
    if (NULL != next_in_chain) {
        next_in_chain(comm, rank, is_remote);
    }
}

/* The callback stays in the chain for later MPI sessions, since librdmud is never unloaded. */
void rdmud_ulfm_watch(void (*on_failure)(rdmud_name_t name))
{
    if (NULL == watcher) {
        next_in_chain = ompi_rank_failure_cbfunc;
        ompi_rank_failure_cbfunc = on_rank_failure;
    }
    watcher = on_failure;
}

bool rdmud_ulfm_has_failed(rdmud_name_t name)
{
    ompi_proc_t *proc = (ompi_proc_t *) rdmud_proc_of(name);
    return NULL != proc && !ompi_proc_is_active(proc);
}
#else
bool rdmud_ulfm_is_on(void)
{
    return false;
}

void rdmud_ulfm_watch(void (*on_failure)(rdmud_name_t name))
{
    (void) on_failure;
}

bool rdmud_ulfm_has_failed(rdmud_name_t name)
{
    (void) name;
    return false;
}
#endif
