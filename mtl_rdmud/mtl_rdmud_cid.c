#include "mtl_rdmud/mtl_rdmud_cid.h"

#include "common_rdmud/diagnostics/messages.h"
#include "mtl_rdmud/mtl_rdmud.h"
#include "workarounds/mtl/retired_cids.h"

#include <pthread.h>

/* The short form of an extended CID. Open MPI's other CIDs are at most INT_MAX. */
#define EXTENDED_BIT (UINT32_C(1) << 31)
#define INTER_BIT (UINT32_C(1) << 30)
#define BASE_MASK (INTER_BIT - 1)

/* Sets of short forms: all that this process has used, and those of freed communicators. */
static rdmud_table_t assigned;
static rdmud_table_t released;
static pthread_mutex_t sets_lock = PTHREAD_MUTEX_INITIALIZER;

static bool contains(const rdmud_table_t *set, uint32_t cid)
{
    pthread_mutex_lock(&sets_lock);
    bool is_there = NULL != rdmud_table_find(set, cid);
    pthread_mutex_unlock(&sets_lock);
    return is_there;
}

static void insert(rdmud_table_t *set, uint32_t cid)
{
    pthread_mutex_lock(&sets_lock);
    bool is_added = rdmud_table_add(set, cid, set); /* any value will do */
    pthread_mutex_unlock(&sets_lock);
    if (!is_added) {
        mtl_out_of_memory(sizeof(rdmud_table_slot_t));
    }
}

/* The launcher counts out a base for each communicator. Only an intercommunicator may share its
 * base, with the communicator in which its leaders have met. */
static uint32_t shorten(const ompi_communicator_t *comm)
{
    return EXTENDED_BIT | (OMPI_COMM_IS_INTER(comm) ? INTER_BIT : 0)
           | ((uint32_t) RDMUD_EXTENDED_CID_BASE(comm) & BASE_MASK);
}

void mtl_cid_assign(ompi_communicator_t *comm)
{
    uint32_t cid = RDMUD_INDEX_OF(comm);
    if (RDMUD_HAS_EXTENDED_CID(comm)) {
        cid = shorten(comm);
        if (contains(&assigned, cid)) {
            RDMUD_FATAL("mtl-repeated-cid", (unsigned long) RDMUD_EXTENDED_CID_BASE(comm));
        }
        insert(&assigned, cid);
    }
    memcpy(&comm->c_pml_comm, &cid, sizeof(cid));
}

void mtl_cid_release(ompi_communicator_t *comm)
{
    if (RDMUD_HAS_EXTENDED_CID(comm)) {
        insert(&released, mtl_cid_of(comm));
    } else if (!OMPI_COMM_IS_INTRINSIC(comm)) {
        mtl_retire_cid(comm);
    }
}

bool mtl_cid_is_released(uint32_t cid)
{
    return 0 != (cid & EXTENDED_BIT) ? contains(&released, cid) : mtl_cid_is_retired(cid);
}

void mtl_cids_discard(void)
{
    rdmud_table_free(&assigned);
    rdmud_table_free(&released);
}
