#include "common_rdmud/ompi/compat.h"

#include "tools/team.h"

#include "tools/program.h"

#include <err.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static void insist(int status, const char *what)
{
    if (0 != status) {
        errx(RDMUD_EXIT_MISUSE, "the launcher failed to %s (error %d)", what, status);
    }
}

int rdmud_team_launched_as(void)
{
    const char *rank = getenv("PMIX_RANK");
    rank = NULL == rank ? getenv("PMI_RANK") : rank;
    return NULL == rank ? -1 : (int) strtol(rank, NULL, 10);
}

/* MPI is started only for its connection to the launcher. Whatever the user asked for, it gets no
 * component that would touch the network. */
rdmud_team_t rdmud_team_join(void)
{
    setenv("OMPI_MCA_pml", "ob1", true);
    setenv("OMPI_MCA_btl", "self,vader", true); /* 5.0 still knows sm by that name */
    setenv("OMPI_MCA_osc", "sm", true);
    setenv("OMPI_MCA_coll", "basic,libnbc,self", true);
    setenv("OMPI_MCA_mpi_add_procs_cutoff", "0", true);
    rdmud_team_t team;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &team.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team.size);
    team.leads_host = 0 == opal_process_info.my_local_rank;
    return team;
}

void rdmud_team_leave(void)
{
    MPI_Finalize();
}

/* No structure of ours is one byte long, and an empty value may count as missing. */
void rdmud_team_share(const char *key, const void *data, size_t size)
{
    static const char nothing = 0;
    void *bytes = (void *) (0 == size ? &nothing : data);
    size_t length = RDMUD_MAX(size, sizeof(nothing));
    insist(rdmud_modex_publish(key, bytes, length), "take our data");
    insist(rdmud_launcher_fence(true), "spread our data");
}

void *rdmud_team_fetch(const char *key, int rank, size_t *size)
{
    opal_process_name_t name = OPAL_PROC_MY_NAME;
    name.vpid = rank;
    void *bytes = NULL;
    insist(rdmud_modex_fetch(key, &name, 0, &bytes, size), "deliver a rank's data");
    *size = 1 == *size ? 0 : *size;
    return bytes;
}

static void *await_all(void *have_met)
{
    insist(rdmud_launcher_fence(false), "bring the ranks together");
    atomic_store((atomic_bool *) have_met, true);
    return NULL;
}

void rdmud_team_meet(void (*work)(void *context), void *context)
{
    atomic_bool have_met = false;
    pthread_t waiter;
    if (NULL == work) {
        await_all(&have_met);
        return;
    }
    if (0 != pthread_create(&waiter, NULL, await_all, &have_met)) {
        errx(RDMUD_EXIT_MISUSE, "cannot start a thread");
    }
    while (!atomic_load(&have_met)) {
        work(context);
    }
    pthread_join(waiter, NULL);
}
