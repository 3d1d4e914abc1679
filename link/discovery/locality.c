#include "link/discovery/locality.h"

#include "link/discovery/port_table.h"

#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef enum distance {
    AROUND_US, /* the process runs only on the port's side */
    PARTLY_AROUND_US,
    IN_OUR_PACKAGE,
    FAR,
} distance_t;

/* We load our own topology, because Open MPI may embed another release of hwloc and often leaves
 * the I/O devices out. */
static hwloc_topology_t topology;
static bool has_tried;

/* Loading takes milliseconds, so it is skipped on a host with one NUMA node. */
static bool load(void)
{
    if (has_tried) {
        return NULL != topology;
    }
    has_tried = true;
    if ((0 != access("/sys/devices/system/node/node1", F_OK) && NULL == getenv("HWLOC_XMLFILE"))
        || 0 != hwloc_topology_init(&topology)) {
        topology = NULL;
        return false;
    }
    (void) hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    (void) hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (0 != hwloc_topology_load(topology)) {
        hwloc_topology_destroy(topology);
        topology = NULL;
    }
    return NULL != topology;
}

void rdmud_locality_forget(void)
{
    if (NULL != topology) {
        hwloc_topology_destroy(topology);
    }
    topology = NULL;
    has_tried = false;
}

/* The part of the host to which the device of that name is attached, or NULL. */
static hwloc_obj_t home_of_device(const char *name, size_t length)
{
    for (hwloc_obj_t device = hwloc_get_next_osdev(topology, NULL); NULL != device;
         device = hwloc_get_next_osdev(topology, device)) {
        if (NULL != device->name && strlen(device->name) == length
            && 0 == strncmp(device->name, name, length)) {
            return hwloc_get_non_io_ancestor_obj(topology, device);
        }
    }
    return NULL;
}

/* A software device such as Soft-RoCE is located by its network interface. */
static hwloc_obj_t home_of(const rdmud_port_t *port)
{
    hwloc_obj_t home = home_of_device(port->name, strcspn(port->name, ":["));
    return NULL != home ? home : home_of_device(port->interface, strlen(port->interface));
}

static distance_t distance_of(const rdmud_port_t *port, hwloc_const_cpuset_t cores)
{
    hwloc_obj_t home = home_of(port);
    if (NULL == home) {
        return FAR;
    }
    if (hwloc_bitmap_intersects(cores, home->cpuset)) {
        return hwloc_bitmap_isincluded(cores, home->cpuset) ? AROUND_US : PARTLY_AROUND_US;
    }
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, home);
    return NULL != package && hwloc_bitmap_intersects(cores, package->cpuset) ? IN_OUR_PACKAGE
                                                                              : FAR;
}

/* Asks the kernel for our CPU affinity directly, because hwloc does not when its topology comes
 * from a file. */
static hwloc_cpuset_t own_cores(void)
{
    cpu_set_t affinity[16];
    hwloc_cpuset_t cores = hwloc_bitmap_alloc();
    if (NULL != cores && 0 == sched_getaffinity(0, sizeof(affinity), affinity)) {
        for (unsigned core = 0; core < 8 * sizeof(affinity); core++) {
            if (CPU_ISSET_S(core, sizeof(affinity), affinity)) {
                (void) hwloc_bitmap_set(cores, core);
            }
        }
    }
    return cores;
}

void rdmud_locality_sort(rdmud_port_t *ports, int count)
{
    hwloc_cpuset_t cores = count > 1 && load() ? own_cores() : NULL;
    if (NULL == cores) {
        return;
    }
    for (int sorted = 1; sorted < count; sorted++) {
        rdmud_port_t port = ports[sorted];
        distance_t distance = distance_of(&port, cores);
        int place = sorted;
        for (; place > 0 && distance < distance_of(&ports[place - 1], cores); place--) {
            ports[place] = ports[place - 1];
        }
        ports[place] = port;
    }
    hwloc_bitmap_free(cores);
    /* This sort is stable, so distance only decides between otherwise equal ports. */
    rdmud_port_table_sort(&(rdmud_port_table_t){.ports = ports, .count = count});
}

int rdmud_locality_node(const rdmud_port_t *port)
{
    hwloc_obj_t home = load() ? home_of(port) : NULL;
    return NULL == home || hwloc_get_root_obj(topology) == home ? -1
                                                                : hwloc_bitmap_first(home->nodeset);
}

/* Registering memory touches its pages, so they are allocated on the NUMA node that the thread is
 * bound to at that moment. */
bool rdmud_link_start_nearby(rdmud_link_t *link, const rdmud_port_t *port,
                             char why_not[RDMUD_TEXT_SIZE])
{
    const int flags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;
    int node = RDMUD_PORT_VERBS == port->kind ? rdmud_locality_node(port) : -1;
    hwloc_nodeset_t nodes = node < 0 ? NULL : hwloc_bitmap_alloc();
    hwloc_membind_policy_t policy = HWLOC_MEMBIND_MIXED;
    bool is_bound = NULL != nodes && 0 == hwloc_get_membind(topology, nodes, &policy, flags)
                    && (HWLOC_MEMBIND_DEFAULT == policy || HWLOC_MEMBIND_FIRSTTOUCH == policy)
                    && 0 == hwloc_bitmap_only(nodes, (unsigned) node)
                    && 0 == hwloc_set_membind(topology, nodes, HWLOC_MEMBIND_BIND, flags);
    bool has_started = rdmud_link_start(link, why_not);
    if (is_bound) {
        (void) hwloc_set_membind(topology, hwloc_topology_get_topology_nodeset(topology),
                                 HWLOC_MEMBIND_DEFAULT, flags);
    }
    hwloc_bitmap_free(nodes);
    return has_started;
}
