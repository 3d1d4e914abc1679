/* A context is an engine with its own endpoints, lock and helper thread. A process has one, or
 * several so that its threads keep out of each other's way; each talks only to the context of the
 * same index in other processes. They share the ports, the directory and the pinned memory. */
#ifndef RDMUD_CONTEXT_H
#define RDMUD_CONTEXT_H

#include "common_rdmud/diagnostics/stopwatch.h"
#include "common_rdmud/diagnostics/tally.h"
#include "common_rdmud/runtime/lock.h"
#include "common_rdmud/runtime/ports.h"
#include "link/shm.h"

#include <pthread.h>

enum {
    RDMUD_FALSE_SHARING_SIZE = 128, /* bytes between what different threads write */
};

/* What the program has done since the helper last looked. */
typedef enum rdmud_pace {
    RDMUD_PACE_BUSY,   /* something that may leave work behind: a burst, or a transfer */
    RDMUD_PACE_CALM,   /* at most lone messages */
    RDMUD_PACE_DOZING, /* the same, and the helper's alarm is more than an interval away */
} rdmud_pace_t;

typedef struct rdmud_helper {
    pthread_t thread;
    int timer; /* its only alarm clock, which other threads may reset without waking it */
    bool is_running;
    bool is_dormant;
    atomic_bool must_stop;
    _Atomic rdmud_pace_t pace;
} rdmud_helper_t;

typedef struct rdmud_context {
    _Alignas(RDMUD_FALSE_SHARING_SIZE)
        rdmud_lock_t lock; /* guards the engine, links and plain fields */
    int index;
    rdmud_engine_t *engine; /* NULL until the transport starts */

    _Atomic rdmud_time_t polled_at; /* by the program, not by the helper */
    atomic_bool is_quiet;           /* nothing is pending, and the helper watches the links */
    atomic_uint skipped_polls;
    atomic_uint heartbeat; /* moves while its poller is in MPI */
    rdmud_time_t busy_at;  /* when there was last something to do */
    unsigned delivery_depth;
    pthread_t deliverer;
    rdmud_helper_t helper;
    rdmud_stopwatch_t stopwatch;

    /* Opened and published with the ports, but used by the MTL alone, under its own lock. */
    bool has_shm;
    rdmud_shm_t shm;
    rdmud_tally_t tally;

    _Alignas(RDMUD_FALSE_SHARING_SIZE) _Atomic(const void *) poller; /* the thread that polls it */
    rdmud_open_ports_t open;
} rdmud_context_t;

#endif
