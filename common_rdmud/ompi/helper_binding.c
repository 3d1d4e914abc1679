#include "ompi_config.h"

#include "common_rdmud/ompi/helper_binding.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/params.h"
#include "link/discovery/spare_cpus.h"

#include "ompi/proc/proc.h"

#include <errno.h>
#include <string.h>

#define MODEX_KEY "rdmud.cpus"

static bool is_wanted(void)
{
    return RDMUD_BIND_WITH_RANK != rdmud_params.helper_binding
           && RDMUD_PROGRESS_AUTO == rdmud_params.progress;
}

void rdmud_helper_binding_publish(void)
{
    rdmud_cpus_t own;
    if (is_wanted() && 0 == sched_getaffinity(0, sizeof(own), own.sets)) {
        (void) rdmud_modex_publish(MODEX_KEY, &own, sizeof(own));
    }
}

static bool fetch_cpus(const ompi_proc_t *proc, rdmud_cpus_t *cpus)
{
    void *data = NULL;
    size_t size = 0;
    bool is_known = OPAL_SUCCESS
                        == rdmud_modex_fetch(MODEX_KEY, &proc->super.proc_name,
                                             rdmud_params.contact_timeout, &data, &size)
                    && sizeof(*cpus) == size;
    if (is_known) {
        memcpy(cpus, data, size);
    }
    free(data);
    return is_known;
}

/* Open MPI always knows the ranks of this host, and lists them in order. The result is that of
 * rdmud_spare_cpus_choose, or ENODATA if one of them has not published its mask. */
static int choose(rdmud_spare_kind_t kind, rdmud_cpus_t *chosen)
{
    size_t proc_count = 0;
    ompi_proc_t **procs = ompi_proc_get_allocated(&proc_count);
    size_t most = (size_t) opal_process_info.num_local_peers + 1;
    rdmud_cpus_t *ranks = calloc(most, sizeof(*ranks));
    int error = NULL == procs || NULL == ranks ? ENOMEM : 0;
    int count = 0;
    int self = 0;
    for (size_t i = 0; 0 == error && i < proc_count && (size_t) count < most; i++) {
        bool is_self = ompi_proc_local() == procs[i];
        if (is_self || OPAL_PROC_ON_LOCAL_NODE(procs[i]->super.proc_flags)) {
            self = is_self ? count : self;
            error = fetch_cpus(procs[i], &ranks[count++]) ? 0 : ENODATA;
        }
    }
    if (0 == error) {
        error = rdmud_spare_cpus_choose(kind, ranks, count, self, chosen);
    }
    free(ranks);
    free((void *) procs);
    return error;
}

static const char *cause_of(int error)
{
    switch (error) {
    case ENOSPC:
        return "the ranks of this host may run on every one that the job is allowed";
    case ENODATA:
        return "another rank of this host has not set helper_binding";
    case ENOTSUP:
        return "hwloc cannot read this host's topology";
    case EINVAL:
        return "the kernel does not allow the one that hwloc offers";
    default:
        return strerror(error);
    }
}

static int first_of(const rdmud_cpus_t *cpus)
{
    int cpu = 0;
    while (!CPU_ISSET_S(cpu, sizeof(*cpus), cpus->sets)) {
        cpu++;
    }
    return cpu;
}

void rdmud_helpers_bind(const rdmud_context_t *contexts, int count)
{
    if (!is_wanted()) {
        return;
    }
    bool wants_core = RDMUD_BIND_TO_CORE == rdmud_params.helper_binding;
    const char *what = wants_core ? "core" : "hardware thread";
    rdmud_cpus_t chosen;
    int error = choose(wants_core ? RDMUD_SPARE_CORE : RDMUD_SPARE_HWTHREAD, &chosen);
    for (int i = 0; 0 == error && i < count; i++) {
        error = pthread_setaffinity_np(contexts[i].helper.thread, sizeof(chosen), chosen.sets);
    }
    if (0 != error) {
        RDMUD_HELP("no-spare-cpu", what, cause_of(error));
        return;
    }
    rdmud_log(RDMUD_LOG_PORTS, "the helper runs on the %s of CPU %d", what, first_of(&chosen));
}
