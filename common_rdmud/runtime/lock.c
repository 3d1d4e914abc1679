#include "common_rdmud/runtime/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    MUTEX_FREE,
    MUTEX_HELD,
    MUTEX_AWAITED
};

enum {
    /* Revoking the bias interrupts every running thread of the process, so the bias must be earned
     * by this streak. The streak doubles whenever another of the program's threads revokes it. */
    STREAK_FOR_BIAS = 64,
    MOST_BACKOFF = 16,

    /* These are the kernel's commands, which its headers lack before Linux 4.14. */
    MEMBARRIER_FENCE = 1 << 3,    /* MEMBARRIER_CMD_PRIVATE_EXPEDITED */
    MEMBARRIER_REGISTER = 1 << 4, /* MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED */

    NANOSECONDS_BETWEEN_LOOKS = 10000,
    NANOSECONDS_WITHOUT_FENCE = 20000000,
};

static _Atomic uint64_t waits;
static atomic_bool may_bias;
static _Thread_local bool is_helper;

void rdmud_become_helper(void)
{
    is_helper = true;
}

bool rdmud_is_helper(void)
{
    return is_helper;
}

uint64_t rdmud_lock_waits(void)
{
    return atomic_load_explicit(&waits, memory_order_relaxed);
}

static bool call_membarrier(int command)
{
    return 0 == syscall(SYS_membarrier, command, 0, 0);
}

bool rdmud_lock_allow_bias(void)
{
    bool is_allowed = call_membarrier(MEMBARRIER_REGISTER) && call_membarrier(MEMBARRIER_FENCE);
    atomic_store(&may_bias, is_allowed);
    return is_allowed;
}

/* Sleeps for the whole time, even if signals arrive. */
static void sleep_for(long nanoseconds)
{
    struct timespec left = {.tv_nsec = nanoseconds};
    while (EINTR == clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left)) {
    }
}

/* Returns whether it had to wait for the owner to leave. The caller holds the mutex. */
static bool revoke_bias(rdmud_lock_t *lock)
{
    atomic_store(&lock->is_biased, false);
    if (!call_membarrier(MEMBARRIER_FENCE)) {
        /* The program has entered a sandbox since the bias was given. This one time, the pause
         * takes the place of the fence: it is far longer than any store needs to become visible. */
        atomic_store(&may_bias, false);
        sleep_for(NANOSECONDS_WITHOUT_FENCE);
    }
    bool has_waited = false;
    for (; atomic_load(&lock->is_inside); has_waited = true) {
        sleep_for(NANOSECONDS_BETWEEN_LOOKS);
    }
    return has_waited;
}

/* Returns whether it had to wait. */
static inline bool take_mutex(rdmud_lock_t *lock)
{
    int expected = MUTEX_FREE;
    if (atomic_compare_exchange_strong_explicit(&lock->mutex, &expected, MUTEX_HELD,
                                                memory_order_acquire, memory_order_relaxed)) {
        return false;
    }
    while (MUTEX_FREE
           != atomic_exchange_explicit(&lock->mutex, MUTEX_AWAITED, memory_order_acquire)) {
        (void) syscall(SYS_futex, &lock->mutex, FUTEX_WAIT_PRIVATE, MUTEX_AWAITED, NULL, NULL, 0);
    }
    return true;
}

void rdmud_lock_as_helper(rdmud_lock_t *lock, bool is_rare)
{
    (void) take_mutex(lock);
    if (atomic_load_explicit(&lock->is_biased, memory_order_relaxed)) {
        (void) revoke_bias(lock);
        lock->streak = is_rare ? lock->streak : 0;
    }
    lock->holds_mutex = true;
}

void rdmud_lock_mutex(rdmud_lock_t *lock)
{
    if (is_helper) {
        rdmud_lock_as_helper(lock, true);
        return;
    }
    uintptr_t self = rdmud_this_thread();
    if (self == atomic_load_explicit(&lock->owner, memory_order_relaxed)) {
        atomic_store_explicit(&lock->is_inside, false, memory_order_release);
    }
    bool has_waited = take_mutex(lock);
    if (RDMUD_UNLIKELY(atomic_load_explicit(&lock->is_biased, memory_order_relaxed))) {
        has_waited |= revoke_bias(lock);
        lock->backoff = RDMUD_MIN(lock->backoff + 1, MOST_BACKOFF);
    }
    if (RDMUD_UNLIKELY(has_waited)) {
        atomic_fetch_add_explicit(&waits, 1, memory_order_relaxed);
    }
    lock->holds_mutex = true;
    lock->streak = self == lock->last_holder ? lock->streak + 1 : 1;
    lock->last_holder = self;
    /* The owner never changes, because a former owner could still write `is_inside`. */
    if (lock->streak >= (uint32_t) STREAK_FOR_BIAS << lock->backoff) {
        uintptr_t owner = atomic_load_explicit(&lock->owner, memory_order_relaxed);
        if ((0 == owner || self == owner) && atomic_load(&may_bias)) {
            atomic_store_explicit(&lock->owner, self, memory_order_relaxed);
            atomic_store_explicit(&lock->is_biased, true, memory_order_relaxed);
        } else {
            lock->streak = 0;
        }
    }
}

bool rdmud_unlock_mutex(rdmud_lock_t *lock)
{
    lock->holds_mutex = false;
    return MUTEX_AWAITED == atomic_exchange_explicit(&lock->mutex, MUTEX_FREE, memory_order_release)
           && 0 < syscall(SYS_futex, &lock->mutex, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
