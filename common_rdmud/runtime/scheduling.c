#include "common_rdmud/runtime/scheduling.h"

#include <sched.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SHORTEST_SLICE = 100000, /* nanoseconds */
    TIMER_SLACK = 1000,
};

/* The first version of the kernel's struct sched_attr, which glibc lacks before 2.41. */
typedef struct attributes {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime;
    uint64_t deadline;
    uint64_t period;
} attributes_t;

/* The EEVDF scheduler lets the running thread finish its slice of some milliseconds, unless the
 * thread that wakes has a shorter one. Linux takes `runtime` as the slice from 6.12 on. */
void rdmud_schedule_promptly(void)
{
    attributes_t attributes = {0};
    if (0 == syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0)
        && SCHED_OTHER == attributes.policy) {
        attributes.runtime = SHORTEST_SLICE;
        (void) syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
    (void) prctl(PR_SET_TIMERSLACK, (unsigned long) TIMER_SLACK);
}
