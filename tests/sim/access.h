/* The one-sided application of the simulated nodes. Each window has a shadow that says what it must
 * hold. When an operation finishes, its result is checked against that, and its memory is unpinned.
 * Everything here lasts until its world is destroyed. */
#ifndef SIM_ACCESS_H
#define SIM_ACCESS_H

#include "core/engine.h"
#include "tests/sim/world.h"

enum {
    SIM_ALL_RIGHTS = RDMUD_ACCESS_LOCAL_WRITE | RDMUD_ACCESS_REMOTE_READ | RDMUD_ACCESS_REMOTE_WRITE
                     | RDMUD_ACCESS_REMOTE_ATOMIC,
};

/* Random bytes between two guards. */
typedef struct sim_memory {
    sim_node_t *owner;
    rdmud_region_t region;
    rdmud_pin_t pins[SIM_MAX_RAILS];
    uint8_t *bytes;
    uint8_t *shadow;
} sim_memory_t;

typedef struct sim_window {
    struct sim_window *next;
    sim_memory_t memory;
} sim_window_t;

typedef struct sim_access {
    rdmud_rma_t rma; /* a test may change it before the start */
    struct sim_access *next;
    sim_memory_t local;
    sim_window_t *window;
    size_t offset;
    bool is_running;
    bool is_unchecked; /* the test checks the result, since others race with it */
    struct sim_slot *slot;
} sim_access_t;

/* Operations that a node starts by itself, on a window of their own. After each, the owner changes
 * the bytes again, so that a late or repeated write shows. */
typedef struct sim_plan {
    uint64_t count;
    uint32_t min_length;
    uint32_t max_length;
    uint32_t depth; /* unfinished at once */
    double atomics; /* their share; the rest are puts and gets */
    double pinning; /* the chance for each operation's own memory */
} sim_plan_t;

/* Pins the region on each of its owner's ports that has an adapter, where that succeeds. */
void sim_memory_pin(sim_memory_t *memory);
void sim_memory_unpin(sim_memory_t *memory);

/* Exposed, and pinned if the owner has an adapter. */
sim_window_t *sim_window_create(sim_node_t *owner, size_t length, unsigned rights);
void sim_window_withdraw(sim_window_t *window);

sim_access_t *sim_access_create(sim_node_t *origin, sim_window_t *window, rdmud_rma_kind_t kind,
                                size_t offset, size_t length, bool is_pinned);
void sim_access_start(sim_access_t *access);

/* Runs the world until the operation has finished. */
rdmud_rma_status_t sim_access_await(sim_access_t *access);

void sim_start_accesses(sim_node_t *origin, sim_node_t *target, sim_plan_t plan);

/* No plan has anything left, and no operation is running. */
bool sim_accesses_done(const sim_world_t *world);
void sim_await_accesses(sim_world_t *world, rdmud_time_t patience);

/* Every window and its guards must equal the shadow, but for what lies may have written. */
void sim_check_windows(const sim_world_t *world);

#endif
