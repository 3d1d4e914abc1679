/* A call that can block, made on a short-lived thread, so that the link's user need not wait for it
 * with a lock held. Only `work` runs on that thread. It sees what was written before the start, and
 * what it writes may be read after rdmud_job_finish. */
#ifndef RDMUD_JOB_H
#define RDMUD_JOB_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct rdmud_job {
    void (*work)(struct rdmud_job *job);
    int wake; /* an eventfd that is readable from the end of a thread's work to the finish, or -1 */
    bool has_thread;
    atomic_bool is_done;
    pthread_t thread;
} rdmud_job_t;

/* The caller has set `work` and `wake`. Without `wants_thread`, or if no thread can be had, the
 * work is done on return. */
void rdmud_job_start(rdmud_job_t *job, bool wants_thread);

static inline bool rdmud_job_is_done(const rdmud_job_t *job)
{
    return atomic_load_explicit(&job->is_done, memory_order_acquire);
}

/* Waits for the work, if it is not done. Every start needs one. */
void rdmud_job_finish(rdmud_job_t *job);

#endif
