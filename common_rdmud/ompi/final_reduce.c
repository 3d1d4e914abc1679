#include "ompi_config.h"

#include "common_rdmud/ompi/final_reduce.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/params.h"
#include "workarounds/common/ulfm.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/hook/base/base.h"
#include "ompi/mca/pml/pml.h"

#include <stdlib.h>
#include <string.h>

#define MODEX_KEY "rdmud.reduce"

static const rdmud_final_reduce_t *reduce;

/* MPI_ANY_TAG matches no negative tag, and Open MPI's collectives use those from -7 down. After a
 * failure the program may have revoked MPI_COMM_WORLD, where only the tags of fault tolerance still
 * work. Open MPI sends nothing with the last of those. */
static int tag(void)
{
#ifdef MCA_COLL_BASE_TAG_FT_END
    if (rdmud_ulfm_is_on()) {
        return MCA_COLL_BASE_TAG_FT_END;
    }
#endif
    return -3;
}

static bool takes_part(int rank)
{
    opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = (opal_vpid_t) rank};
    void *data = NULL;
    size_t size = 0;
    bool is_alike =
        OPAL_SUCCESS
            == rdmud_modex_fetch(MODEX_KEY, &name, rdmud_params.contact_timeout, &data, &size)
        && sizeof(reduce->size) == size && 0 == memcmp(data, &reduce->size, size);
    free(data);
    return is_alike;
}

/* In the binomial tree, clearing a rank's lowest bit gives its parent. This skips the ancestors
 * that do not take part. */
static int parent_of(int rank)
{
    do {
        rank &= rank - 1;
    } while (0 != rank && !takes_part(rank));
    return rank;
}

/* Visits the ranks for which parent_of gives `rank`. A subtree is a run of ranks as long as its
 * root's lowest bit, and is entered only if that root does not take part. */
static void for_each_child(int rank, void (*visit)(int child))
{
    int size = ompi_comm_size(MPI_COMM_WORLD);
    int end = 0 == rank ? size : RDMUD_MIN(size, rank + (rank & -rank));
    for (int child = rank + 1; child < end;) {
        if (takes_part(child)) {
            visit(child);
            child += child & -child;
        } else {
            child++;
        }
    }
}

static void send_to(int rank, const void *bytes, size_t size)
{
    (void) MCA_PML_CALL(
        send(bytes, size, MPI_BYTE, rank, tag(), MCA_PML_BASE_SEND_STANDARD, MPI_COMM_WORLD));
}

static bool receive_from(int rank, size_t size)
{
    return OMPI_SUCCESS
           == MCA_PML_CALL(recv(reduce->arrival, size, MPI_BYTE, rank, tag(), MPI_COMM_WORLD,
                                MPI_STATUS_IGNORE));
}

static void notify(int rank)
{
    send_to(rank, NULL, 0);
}

static void await(int rank)
{
    (void) receive_from(rank, 0);
}

static void merge_from(int rank)
{
    if (receive_from(rank, reduce->size)) {
        reduce->merge(reduce->record, reduce->arrival);
    }
}

static void barrier(int rank)
{
    for_each_child(rank, await);
    if (0 != rank) {
        notify(parent_of(rank));
        await(parent_of(rank));
    }
    for_each_child(rank, notify);
}

static int run(MPI_Comm comm, int key, void *value, void *state)
{
    (void) comm, (void) key, (void) value, (void) state;
    int rank = ompi_comm_rank(MPI_COMM_WORLD);
    if (!takes_part(0)) {
        return MPI_SUCCESS;
    }
    barrier(rank);
    reduce->fill(reduce->record);
    for_each_child(rank, merge_from);
    if (0 == rank) {
        reduce->finish(reduce->record);
    } else {
        send_to(parent_of(rank), reduce->record, reduce->size);
    }
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the first one last. So `run`
 * follows whatever the program's own attributes still send. */
/* NOLINTNEXTLINE(readability-non-const-parameter): Open MPI's signature */
static void after_init(int argc, char **argv, int requested, int *provided)
{
    (void) argc, (void) argv, (void) requested, (void) provided;
    int key = MPI_KEYVAL_INVALID;
    if (MPI_SUCCESS != PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run, &key, NULL)
        || MPI_SUCCESS != PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL)) {
        RDMUD_FATAL("cannot-start", "arranging its summary", "MPI_COMM_SELF took no attribute");
    }
    (void) PMPI_Comm_free_keyval(&key);
}

void rdmud_final_reduce_arrange(const rdmud_final_reduce_t *wanted)
{
    static ompi_hook_base_component_t hook = {.hookm_mpi_init_bottom = after_init};
    size_t size = NULL == wanted ? 0 : wanted->size;
    reduce = wanted;
    if ((NULL != wanted && OMPI_SUCCESS != ompi_hook_base_register_callbacks(&hook))
        || OPAL_SUCCESS != rdmud_modex_publish(MODEX_KEY, &size, sizeof(size))) {
        RDMUD_FATAL("cannot-start", "arranging its summary", "Open MPI refused");
    }
}
