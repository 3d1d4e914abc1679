/* A context is an engine with its own endpoints, lock and helper thread. A process has one context,
 * or several so that its threads do not contend for a lock. Each talks only to the context of the
 * same index in other processes. The contexts of a process share the ports, the peers' published
 * addresses and the pinned memory. */
#ifndef RDMUD_CONTEXT_H
#define RDMUD_CONTEXT_H

#include "common_rdmud/diagnostics/stopwatch.h"
#include "common_rdmud/diagnostics/tally.h"
#include "common_rdmud/runtime/lock.h"
#include "common_rdmud/runtime/ports.h"
#include "link/shm/shm.h"

#include <pthread.h>

enum {
    /* Data that different threads write is kept this many bytes apart. */
    RDMUD_FALSE_SHARING_SIZE = 128,
};

/* What the program has done since it last put off the helper's alarm. */
typedef enum rdmud_pace {
    RDMUD_PACE_BUSY, /* A burst or a transfer may have left work behind. */
    RDMUD_PACE_CALM, /* Only fast-path messages have moved, if any. */
    /* As calm, and the alarm is more than one interval away. */
    RDMUD_PACE_DOZING,
} rdmud_pace_t;

typedef struct rdmud_helper {
    pthread_t thread;
    int timer; /* The alarm is a timerfd, which other threads can reset without waking the helper.
                */
    atomic_bool must_stop;
    /* The polls until the program next considers putting off the alarm. The helper sets this to 0,
     * and a send that is held back to RDMUD_HELPER_MUST_FLUSH. It stays so until the next poll. */
    atomic_int polls_left;
    _Atomic rdmud_time_t alarm_at; /* as the program set it; 0 once the helper has replaced it */
    atomic_bool is_watching;       /* closely, as of the latest time that the program set it */

    /* The context's lock guards the remaining fields. */
    bool is_running;
    /* The alarm is far off, so whoever leaves new work must call rdmud_helper_wake. */
    bool is_dormant;
    rdmud_pace_t pace;
    rdmud_time_t calm_since;
    rdmud_time_t put_off_at; /* when the alarm should next be put off */
    /* The helper watches closely until that time. */
    rdmud_time_t watch_until;
    rdmud_time_t held_since; /* of the latest messages that were held back */
    rdmud_time_t seen_at;    /* the latest poll at which the program read the clock */
    /* The engine's count when it last led to a close watch, and whether the program has since let
     * a short pause pass between two such polls. */
    uint32_t window_accesses;
    bool was_away;
} rdmud_helper_t;

struct rdmud_context;

/* The MTL's work on the helper thread, which assist.h explains. */
typedef struct rdmud_assist {
    bool (*visit)(struct rdmud_context *context); /* NULL without the MTL */
    rdmud_time_t moved_at;                        /* when a visit last achieved something */
    atomic_bool awaits_room; /* The MTL sets this while it waits for room in a neighbour's ring. */
} rdmud_assist_t;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps `poller` apart. */
typedef struct rdmud_context {
    /* The lock guards the engine, the links, and the state of progress that is not atomic. */
    _Alignas(RDMUD_FALSE_SHARING_SIZE) rdmud_lock_t lock;
    int index;
    rdmud_engine_t *engine; /* NULL until the transport starts */

    /* Nothing is pending and the helper watches the links, so the program skips most of its
     * polls. */
    atomic_bool is_quiet;
    atomic_uint skipped_polls;
    atomic_uint heartbeat; /* This keeps changing while the context's poller is in MPI. */
    rdmud_time_t busy_at;  /* when there was last something to do */
    /* Events are delivered without the lock, and a component's callback may make progress again.
     * This counts the nested deliveries, which all belong to the thread `deliverer`. */
    unsigned delivery_depth;
    uintptr_t deliverer;
    rdmud_helper_t helper;
    rdmud_assist_t assist;
    rdmud_stopwatch_t stopwatch;

    /* The shared-memory ring is opened and published with the ports, but only the MTL uses it,
     * under the MTL's own lock. */
    bool has_shm;
    rdmud_shm_t shm;
    rdmud_tally_t tally;

    _Alignas(RDMUD_FALSE_SHARING_SIZE) _Atomic(const void *) poller; /* the thread that polls it */
    rdmud_open_ports_t open;
} rdmud_context_t;

#endif
