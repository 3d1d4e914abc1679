#include "common_rdmud/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void rdmud_lock_wait(rdmud_lock_t *lock)
{
    while (RDMUD_LOCK_FREE
           != atomic_exchange_explicit(lock, RDMUD_LOCK_AWAITED, memory_order_acquire)) {
        (void) syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, RDMUD_LOCK_AWAITED, NULL, NULL, 0);
    }
}

void rdmud_lock_wake(rdmud_lock_t *lock)
{
    (void) syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
