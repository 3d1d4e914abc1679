#include "core/util/timers.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 16
};

static void place(rdmud_timers_t *timers, rdmud_timer_t *timer, uint32_t index)
{
    timers->heap[index] = timer;
    timer->index = index;
}

void rdmud_timers_sift(rdmud_timers_t *timers, rdmud_timer_t *timer, rdmud_time_t due)
{
    rdmud_timer_t **heap = timers->heap;
    uint32_t index = timer->index;
    for (; index > 0 && due < heap[(index - 1) / 2]->due; index = (index - 1) / 2) {
        place(timers, heap[(index - 1) / 2], index);
    }
    for (uint32_t child = 2 * index + 1; child < timers->count; child = 2 * index + 1) {
        if (child + 1 < timers->count && heap[child + 1]->due < heap[child]->due) {
            child++;
        }
        if (due <= heap[child]->due) {
            break;
        }
        place(timers, heap[child], index);
        index = child;
    }
    timer->due = due;
    place(timers, timer, index);
}

bool rdmud_timers_add(rdmud_timers_t *timers, rdmud_timer_t *timer, rdmud_time_t due)
{
    if (timers->count == timers->capacity) {
        uint32_t capacity = RDMUD_MAX(2 * timers->capacity, FIRST_CAPACITY);
        rdmud_timer_t **heap = realloc(timers->heap, capacity * sizeof(rdmud_timer_t *));
        if (NULL == heap) {
            return false;
        }
        timers->heap = heap;
        timers->capacity = capacity;
    }
    timer->index = timers->count++;
    rdmud_timers_sift(timers, timer, due);
    return true;
}

void rdmud_timers_remove(rdmud_timers_t *timers, rdmud_timer_t *timer)
{
    rdmud_timer_t *last = timers->heap[--timers->count];
    if (last != timer) {
        last->index = timer->index;
        rdmud_timers_sift(timers, last, last->due);
    }
}

void rdmud_timers_destroy(rdmud_timers_t *timers)
{
    free(timers->heap);
    *timers = (rdmud_timers_t){0};
}
