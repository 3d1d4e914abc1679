/* A job runs a call that can block on a short-lived thread, so that the link's user need not wait
 * for it while holding a lock. Only `work` runs on that thread. It sees everything written before
 * rdmud_job_start, and what it writes may be read after rdmud_job_finish. */
#ifndef RDMUD_JOB_H
#define RDMUD_JOB_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct rdmud_job {
    void (*work)(struct rdmud_job *job);
    int wake; /* an eventfd, readable from when the thread is done until the finish; or -1 */
    bool has_thread;
    atomic_bool is_done;
    pthread_t thread;
} rdmud_job_t;

/* The caller must have set `work` and `wake`. If `wants_thread` is false, or no thread can be
 * created, the work is done before this returns. */
void rdmud_job_start(rdmud_job_t *job, bool wants_thread);

static inline bool rdmud_job_is_done(const rdmud_job_t *job)
{
    return atomic_load_explicit(&job->is_done, memory_order_acquire);
}

/* Waits until the work is done. Call it once for every start. */
void rdmud_job_finish(rdmud_job_t *job);

#endif
