/* A mutex that costs two instructions when it is free. Because of the helper thread, it is taken
 * for every message even in a single-threaded program. A waiter sleeps and does not spin, because
 * the holder often needs the core that the waiter is on. */
#ifndef RDMUD_LOCK_H
#define RDMUD_LOCK_H

#include "link/link.h"

#include <stdatomic.h>

enum {
    RDMUD_LOCK_FREE,
    RDMUD_LOCK_HELD,
    RDMUD_LOCK_AWAITED
};

typedef atomic_int rdmud_lock_t;

/* The out-of-line parts of rdmud_lock and rdmud_unlock. */
void rdmud_lock_wait(rdmud_lock_t *lock);
void rdmud_lock_wake(rdmud_lock_t *lock);

/* How often rdmud_lock has had to wait. */
uint64_t rdmud_lock_waits(void);

/* Leaves the calling thread out of that count. */
void rdmud_lock_omit_own_waits(void);

static inline void rdmud_lock(rdmud_lock_t *lock)
{
    int expected = RDMUD_LOCK_FREE;
    if (RDMUD_UNLIKELY(!atomic_compare_exchange_strong_explicit(
            lock, &expected, RDMUD_LOCK_HELD, memory_order_acquire, memory_order_relaxed))) {
        rdmud_lock_wait(lock);
    }
}

static inline void rdmud_unlock(rdmud_lock_t *lock)
{
    if (RDMUD_UNLIKELY(RDMUD_LOCK_AWAITED
                       == atomic_exchange_explicit(lock, RDMUD_LOCK_FREE, memory_order_release))) {
        rdmud_lock_wake(lock);
    }
}

#endif
