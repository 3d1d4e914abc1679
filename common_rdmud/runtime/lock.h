/* A mutex that is biased towards one thread. Because of the helper thread, a context's lock is
 * taken for every message even in a single-threaded program, and an atomic read-modify-write would
 * wait each time for all of the message's stores.
 *
 * The first thread that takes the lock many times in a row becomes its owner, for good. While the
 * bias holds, the owner enters by setting `is_inside` and then testing `is_biased`. Any other
 * thread takes the mutex, clears `is_biased`, and then waits for `is_inside` to be clear. Each side
 * needs a full fence between its store and its load, and the other thread supplies both through
 * membarrier(2). The owner then uses the mutex too, until it has earned the bias again.
 *
 * Nothing here depends on MPI's thread level. A lock that is all zero is free. A waiter sleeps and
 * does not spin, because the holder often needs the core that the waiter is on. */
#ifndef RDMUD_LOCK_H
#define RDMUD_LOCK_H

#include "link/link.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct rdmud_lock {
    _Atomic uintptr_t owner; /* 0 until a thread has earned the bias */
    atomic_bool is_inside;   /* Only the owner writes this. */
    atomic_bool is_biased;   /* This changes only under the mutex. */
    atomic_int mutex;

    /* The remaining fields belong to whoever holds the lock. */
    bool holds_mutex;
    uint8_t backoff; /* The bias takes twice as long to earn for each unit of this. */
    uint32_t streak; /* how many times in a row `last_holder` has taken the mutex */
    uintptr_t last_holder;
} rdmud_lock_t;

/* Lets locks become biased from now on, unless the kernel refuses membarrier. Returns whether they
 * can. In a process that has several threads, the first call takes milliseconds. */
bool rdmud_lock_allow_bias(void);

/* The out-of-line parts of rdmud_lock and rdmud_unlock. The second returns whether it woke a
 * thread that was waiting. */
void rdmud_lock_mutex(rdmud_lock_t *lock);
bool rdmud_unlock_mutex(rdmud_lock_t *lock);

/* Takes the lock for a thread that comes only when the program is away. That thread never becomes
 * the owner, and its waits are not counted. After a rare visit, the owner gets the bias back the
 * next time that it takes the lock. */
void rdmud_lock_as_helper(rdmud_lock_t *lock, bool is_rare);

/* From now on, rdmud_lock in the calling thread acts as rdmud_lock_as_helper on a rare visit. */
void rdmud_become_helper(void);
bool rdmud_is_helper(void);

/* How often rdmud_lock has had to wait. */
uint64_t rdmud_lock_waits(void);

/* A number other than 0 that no other living thread has. */
static inline uintptr_t rdmud_this_thread(void)
{
#if defined(__aarch64__) || (defined(__x86_64__) && (__GNUC__ >= 11 || __clang_major__ >= 14))
    return (uintptr_t) __builtin_thread_pointer();
#else
    return (uintptr_t) pthread_self();
#endif
}

static RDMUD_IN_LINE void rdmud_lock(rdmud_lock_t *lock)
{
    if (RDMUD_LIKELY(rdmud_this_thread()
                     == atomic_load_explicit(&lock->owner, memory_order_relaxed))) {
        atomic_store_explicit(&lock->is_inside, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        /* This need not acquire: while the bias holds, no other thread has had the lock. */
        if (RDMUD_LIKELY(atomic_load_explicit(&lock->is_biased, memory_order_relaxed))) {
            atomic_signal_fence(memory_order_seq_cst);
            return;
        }
    }
    rdmud_lock_mutex(lock);
}

static RDMUD_IN_LINE void rdmud_unlock(rdmud_lock_t *lock)
{
    if (RDMUD_UNLIKELY(lock->holds_mutex)) {
        (void) rdmud_unlock_mutex(lock);
    } else {
        atomic_store_explicit(&lock->is_inside, false, memory_order_release);
    }
}

/* Whether some thread seems to hold the lock. The answer may be out of date. */
static inline bool rdmud_lock_is_held(const rdmud_lock_t *lock)
{
    return atomic_load_explicit(&lock->is_inside, memory_order_relaxed)
           || 0 != atomic_load_explicit(&lock->mutex, memory_order_relaxed);
}

#endif
