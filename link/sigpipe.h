/* Soft-iWARP writes to its TCP socket from within the caller's system call, without suppressing
 * SIGPIPE. Writing to a connection that the peer has dropped would therefore kill the process.
 * These functions bracket such calls. */
#ifndef RDMUD_SIGPIPE_H
#define RDMUD_SIGPIPE_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>

static inline sigset_t rdmud_sigpipe_set(void)
{
    sigset_t set;
    (void) sigemptyset(&set);
    (void) sigaddset(&set, SIGPIPE);
    return set;
}

/* Blocks the signal in this thread. Returns false if it was blocked already. */
static inline bool rdmud_sigpipe_hold(void)
{
    sigset_t set = rdmud_sigpipe_set();
    sigset_t before;
    return 0 == pthread_sigmask(SIG_BLOCK, &set, &before) && 1 != sigismember(&before, SIGPIPE);
}

/* Takes the result of rdmud_sigpipe_hold. Discards the signal if it was raised meanwhile, and
 * unblocks it. */
static inline void rdmud_sigpipe_discard(bool is_held)
{
    if (is_held) {
        sigset_t set = rdmud_sigpipe_set();
        while (sigtimedwait(&set, NULL, &(struct timespec){0, 0}) < 0 && EINTR == errno) {
        }
        (void) pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    }
}

#endif
