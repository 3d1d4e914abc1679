#include "tests/sim/clock.h"

#include "tests/sim/heap.h"

static bool rings_before(const sim_alarm_t *a, const sim_alarm_t *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

static void place(sim_clock_t *clock, sim_alarm_t *alarm, size_t slot)
{
    clock->heap[slot] = alarm;
    alarm->slot = slot;
}

/* Fills the vacant `slot`, then moves `alarm` up or down to where it belongs. */
static void sift(sim_clock_t *clock, sim_alarm_t *alarm, size_t slot)
{
    for (; slot > 1 && rings_before(alarm, clock->heap[slot / 2]); slot /= 2) {
        place(clock, clock->heap[slot / 2], slot);
    }
    for (size_t child = 2 * slot; child <= clock->count; child = 2 * slot) {
        child += child < clock->count && rings_before(clock->heap[child + 1], clock->heap[child]);
        if (!rings_before(clock->heap[child], alarm)) {
            break;
        }
        place(clock, clock->heap[child], slot);
        slot = child;
    }
    place(clock, alarm, slot);
}

static void cancel(sim_clock_t *clock, sim_alarm_t *alarm)
{
    if (0 == alarm->slot) {
        return;
    }
    sim_alarm_t *last = clock->heap[clock->count--];
    if (last != alarm) {
        sift(clock, last, alarm->slot);
    }
    alarm->slot = 0;
}

void sim_clock_set(sim_clock_t *clock, sim_alarm_t *alarm, rdmud_time_t time)
{
    cancel(clock, alarm);
    if (RDMUD_NEVER == time) {
        return;
    }
    if (++clock->count >= clock->capacity) {
        clock->capacity = 2 * clock->count;
        clock->heap = sim_resize(clock->heap, clock->capacity * sizeof(sim_alarm_t *));
    }
    alarm->time = RDMUD_MAX(time, clock->now);
    alarm->order = clock->next_order++;
    sift(clock, alarm, clock->count);
}

bool sim_clock_advance(sim_clock_t *clock, rdmud_time_t limit)
{
    if (0 == clock->count || clock->heap[1]->time > limit) {
        return false;
    }
    sim_alarm_t *alarm = clock->heap[1];
    cancel(clock, alarm);
    clock->now = alarm->time;
    alarm->ring(alarm);
    return true;
}

void sim_clock_destroy(sim_clock_t *clock)
{
    sim_free(clock->heap);
}
