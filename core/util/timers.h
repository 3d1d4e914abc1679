/* A binary heap of timers, earliest first. A timer stays in it until removed, due or not. */
#ifndef RDMUD_TIMERS_H
#define RDMUD_TIMERS_H

#include "core/engine.h"

typedef struct rdmud_timer {
    rdmud_time_t due;
    uint32_t index;
} rdmud_timer_t;

/* A heap that is all zero is empty. */
typedef struct rdmud_timers {
    rdmud_timer_t **heap;
    uint32_t count;
    uint32_t capacity;
} rdmud_timers_t;

/* Returns false, with nothing changed, when out of memory. */
bool rdmud_timers_add(rdmud_timers_t *timers, rdmud_timer_t *timer, rdmud_time_t due);
void rdmud_timers_sift(rdmud_timers_t *timers, rdmud_timer_t *timer, rdmud_time_t due);
void rdmud_timers_remove(rdmud_timers_t *timers, rdmud_timer_t *timer);
void rdmud_timers_destroy(rdmud_timers_t *timers);

static inline void rdmud_timers_move(rdmud_timers_t *timers, rdmud_timer_t *timer, rdmud_time_t due)
{
    if (1 == timers->count) {
        timer->due = due;
    } else {
        rdmud_timers_sift(timers, timer, due);
    }
}

static inline rdmud_time_t rdmud_timers_next_due(const rdmud_timers_t *timers)
{
    return 0 == timers->count ? RDMUD_NEVER : timers->heap[0]->due;
}

#endif
