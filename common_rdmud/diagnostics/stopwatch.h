/* With --enable-timers: the time spent in each step of the send and receive paths. Without it,
 * this compiles to nothing. A step's time includes one reading of the clock. */
#ifndef RDMUD_STOPWATCH_H
#define RDMUD_STOPWATCH_H

#include "rdmud_build.h"

#include "core/engine.h"

#include <time.h>

#define RDMUD_STEPS(X) \
    X(send_reserve)    \
    X(send_copy) X(send_transmit) X(send_post) X(poll_empty) X(poll) X(deliver) X(flush)

typedef enum rdmud_step {
#define RDMUD_STEP_CONSTANT(name) RDMUD_STEP_##name,
    RDMUD_STEPS(RDMUD_STEP_CONSTANT) RDMUD_STEP_COUNT
} rdmud_step_t;

typedef struct rdmud_stopwatch {
    uint64_t laps[RDMUD_STEP_COUNT];
    rdmud_time_t totals[RDMUD_STEP_COUNT];
} rdmud_stopwatch_t;

static inline rdmud_time_t rdmud_now(void)
{
    struct timespec now;
    (void) clock_gettime(CLOCK_MONOTONIC, &now);
    return (rdmud_time_t) now.tv_sec * RDMUD_SECOND + (rdmud_time_t) now.tv_nsec;
}

/* Ends a step that began at `start`, and returns the start of the next. */
static inline rdmud_time_t rdmud_lap(rdmud_stopwatch_t *stopwatch, rdmud_step_t step,
                                     rdmud_time_t start)
{
    if (!RDMUD_ENABLE_TIMERS) {
        return 0;
    }
    rdmud_time_t now = rdmud_now();
    stopwatch->laps[step]++;
    stopwatch->totals[step] += now - start;
    return now;
}

#endif
