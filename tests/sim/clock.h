/* Virtual time: a clock that jumps from one alarm to the next. */
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#include "core/engine.h"

/* Lives inside its owner, which `ring` finds with RDMUD_CONTAINER_OF. */
typedef struct sim_alarm {
    void (*ring)(struct sim_alarm *alarm);
    rdmud_time_t time;
    uint64_t order; /* alarms for one instant ring in the order they were set */
    size_t slot;    /* in the heap, from 1; 0 while not set */
} sim_alarm_t;

typedef struct sim_clock {
    rdmud_time_t now;
    uint64_t next_order;
    sim_alarm_t **heap;
    size_t count;
    size_t capacity;
} sim_clock_t;

/* Sets or moves an alarm. A time in the past means now, and RDMUD_NEVER cancels. */
void sim_clock_set(sim_clock_t *clock, sim_alarm_t *alarm, rdmud_time_t time);

/* Moves to the next alarm and rings it. Returns false if none is due by `limit`. */
bool sim_clock_advance(sim_clock_t *clock, rdmud_time_t limit);

void sim_clock_destroy(sim_clock_t *clock);

#endif
