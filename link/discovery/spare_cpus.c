#include "link/discovery/spare_cpus.h"

#include <errno.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>

typedef struct search {
    hwloc_topology_t topology;
    hwloc_obj_type_t type;
    hwloc_cpuset_t rank; /* of the rank whose turn it is */
    hwloc_cpuset_t spare;
    hwloc_cpuset_t left; /* the spares that have not been dealt out */
} search_t;

static void turn_to(search_t *search, const rdmud_cpus_t *rank)
{
    (void) hwloc_cpuset_from_glibc_sched_affinity(search->topology, search->rank, rank->sets,
                                                  sizeof(*rank));
}

static bool follows_a_sibling_in(hwloc_const_cpuset_t set, hwloc_obj_t hwthread)
{
    for (hwloc_obj_t sibling = hwthread->prev_sibling;
         NULL != sibling && HWLOC_OBJ_CORE == hwthread->parent->type;
         sibling = sibling->prev_sibling) {
        if (hwloc_bitmap_isset(set, sibling->os_index)) {
            return true;
        }
    }
    return false;
}

static void find_spares(search_t *search, const rdmud_cpus_t *ranks, int count)
{
    (void) hwloc_bitmap_copy(search->spare, hwloc_topology_get_topology_cpuset(search->topology));
    for (int i = 0; i < count; i++) {
        turn_to(search, &ranks[i]);
        for (hwloc_obj_t hwthread = hwloc_get_obj_by_type(search->topology, HWLOC_OBJ_PU, 0);
             NULL != hwthread; hwthread = hwthread->next_cousin) {
            if (hwloc_bitmap_isset(search->rank, hwthread->os_index)
                && !follows_a_sibling_in(search->rank, hwthread)) {
                (void) hwloc_bitmap_clr(search->spare, hwthread->os_index);
            }
        }
    }
}

/* Looks in ever larger parts of the host around the rank. Returns NULL if nothing is left. */
static hwloc_obj_t take_nearest(search_t *search)
{
    hwloc_topology_t topology = search->topology;
    hwloc_obj_t part = hwloc_get_obj_covering_cpuset(topology, search->rank);
    for (part = NULL == part ? hwloc_get_root_obj(topology) : part; NULL != part;
         part = part->parent) {
        for (hwloc_obj_t spare = NULL; NULL
                                       != (spare = hwloc_get_next_obj_inside_cpuset_by_type(
                                               topology, part->cpuset, search->type, spare));) {
            if (hwloc_bitmap_isincluded(spare->cpuset, search->left)) {
                (void) hwloc_bitmap_andnot(search->left, search->left, spare->cpuset);
                return spare;
            }
        }
    }
    return NULL;
}

static int deal(search_t *search, const rdmud_cpus_t *ranks, int self, rdmud_cpus_t *chosen)
{
    hwloc_obj_t spare = NULL;
    for (int i = 0; i <= self; i++) {
        turn_to(search, &ranks[i]);
        spare = take_nearest(search);
        if (NULL == spare) {
            (void) hwloc_bitmap_copy(search->left, search->spare);
            spare = take_nearest(search);
        }
    }
    if (NULL == spare) {
        return ENOSPC;
    }
    (void) hwloc_cpuset_to_glibc_sched_affinity(search->topology, spare->cpuset, chosen->sets,
                                                sizeof(*chosen));
    return 0;
}

int rdmud_spare_cpus_choose(rdmud_spare_kind_t kind, const rdmud_cpus_t *ranks, int count, int self,
                            rdmud_cpus_t *chosen)
{
    search_t search = {.type = RDMUD_SPARE_CORE == kind ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU};
    if (0 != hwloc_topology_init(&search.topology)) {
        return ENOMEM;
    }
    search.rank = hwloc_bitmap_alloc();
    search.spare = hwloc_bitmap_alloc();
    search.left = hwloc_bitmap_alloc();
    int error = NULL == search.rank || NULL == search.spare || NULL == search.left ? ENOMEM : 0;
    if (0 == error && 0 != hwloc_topology_load(search.topology)) {
        error = ENOTSUP;
    }
    if (0 == error) {
        find_spares(&search, ranks, count);
        error = deal(&search, ranks, self, chosen);
    }
    hwloc_bitmap_free(search.rank);
    hwloc_bitmap_free(search.spare);
    hwloc_bitmap_free(search.left);
    hwloc_topology_destroy(search.topology);
    return error;
}
