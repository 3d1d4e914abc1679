#include "workarounds/mtl/retired_cids.h"

#include "common_rdmud/ompi/compat.h"

#include <pthread.h>

static ompi_communicator_t placeholder;

/* Open MPI walks the table to look for a failed process, and to release each entry at finalize. So
 * the placeholder has no members, and more references than the table has entries. Freeing an
 * intercommunicator may also free it, so it must have no attributes or info, and be neither an
 * intercommunicator nor dynamic. With an index of 0, debuggers would take it for MPI_COMM_WORLD. */
static void make_placeholder(void)
{
    opal_object_t *object = (opal_object_t *) &placeholder;
    *object = (opal_object_t) OPAL_OBJ_STATIC_INIT(opal_object_t);
    object->obj_reference_count = INT32_MAX;
    RDMUD_INDEX_OF(&placeholder) = (uint32_t) MPI_UNDEFINED;
    placeholder.c_flags = OMPI_COMM_ISFREED | OMPI_COMM_INVALID;
    placeholder.c_local_group = placeholder.c_remote_group = MPI_GROUP_EMPTY;
}

void mtl_retire_cid(ompi_communicator_t *comm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void) pthread_once(&once, make_placeholder);
    opal_pointer_array_t *table = &ompi_mpi_communicators;
    int index = (int) RDMUD_INDEX_OF(comm);
    (void) opal_pointer_array_set_item(table, index, &placeholder);
    RDMUD_INDEX_OF(comm) = (uint32_t) MPI_UNDEFINED; /* or the destructor would free the entry */

    /* The free indexes below go too. Other ranks may have retired them, and each could then cost
     * every later communicator a round of the search. */
    for (int lower = table->lowest_free; lower < index; lower++) {
        (void) opal_pointer_array_test_and_set_item(table, lower, &placeholder);
    }
}

bool mtl_cid_is_retired(uint32_t index)
{
    return &placeholder == opal_pointer_array_get_item(&ompi_mpi_communicators, (int) index);
}
