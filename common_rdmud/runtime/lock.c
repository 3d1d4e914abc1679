#include "common_rdmud/runtime/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic uint64_t waits;
static _Thread_local bool is_uncounted;

uint64_t rdmud_lock_waits(void)
{
    return atomic_load_explicit(&waits, memory_order_relaxed);
}

void rdmud_lock_omit_own_waits(void)
{
    is_uncounted = true;
}

void rdmud_lock_wait(rdmud_lock_t *lock)
{
    atomic_fetch_add_explicit(&waits, is_uncounted ? 0 : 1, memory_order_relaxed);
    while (RDMUD_LOCK_FREE
           != atomic_exchange_explicit(lock, RDMUD_LOCK_AWAITED, memory_order_acquire)) {
        (void) syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, RDMUD_LOCK_AWAITED, NULL, NULL, 0);
    }
}

void rdmud_lock_wake(rdmud_lock_t *lock)
{
    (void) syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
