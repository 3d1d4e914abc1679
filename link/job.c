#include "link/job.h"

#include <signal.h>
#include <sys/eventfd.h>

static void *run(void *argument)
{
    rdmud_job_t *job = argument;
    job->work(job);
    atomic_store_explicit(&job->is_done, true, memory_order_release);
    if (job->wake >= 0) {
        (void) eventfd_write(job->wake, 1);
    }
    return NULL;
}

/* The thread starts with all signals blocked, so that it never takes one that is meant for the
 * program. */
static bool start_thread(rdmud_job_t *job)
{
    sigset_t all;
    sigset_t usual;
    (void) sigfillset(&all);
    (void) pthread_sigmask(SIG_SETMASK, &all, &usual);
    int error = pthread_create(&job->thread, NULL, run, job);
    (void) pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return 0 == error;
}

void rdmud_job_start(rdmud_job_t *job, bool wants_thread)
{
    job->is_done = false;
    job->has_thread = wants_thread && start_thread(job);
    if (!job->has_thread) {
        job->work(job);
        job->is_done = true;
    }
}

void rdmud_job_finish(rdmud_job_t *job)
{
    if (job->has_thread) {
        (void) pthread_join(job->thread, NULL);
        job->has_thread = false;
        eventfd_t count = 0;
        if (job->wake >= 0) {
            (void) eventfd_read(job->wake, &count);
        }
    }
}
