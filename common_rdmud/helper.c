#include "common_rdmud/helper.h"

#include "common_rdmud/params.h"
#include "link/rc.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

static struct {
    pthread_t thread;
    int timer; /* its only alarm clock, which other threads may reset without waking it */
    rdmud_time_t interval;
    bool is_running;
    atomic_bool must_stop;
} helper;

static void set_alarm(rdmud_time_t when)
{
    struct itimerspec alarm = {.it_value = {0, 0}};
    if (RDMUD_NEVER != when) {
        alarm.it_value.tv_sec = (time_t) (when / RDMUD_SECOND);
        alarm.it_value.tv_nsec = (long) (when % RDMUD_SECOND) | 1; /* all zero would disarm it */
    }
    (void) timerfd_settime(helper.timer, TFD_TIMER_ABSTIME, &alarm, NULL);
}

int rdmud_progress_unseen(rdmud_transport_t *transport)
{
    rdmud_time_t now = rdmud_now();
    int arrivals = rdmud_engine_poll(transport->engine, true, now);
    if (0 != arrivals) {
        rdmud_engine_shelve(transport->engine);
        transport->busy_at = now = rdmud_now();
        atomic_store_explicit(&transport->is_quiet, false, memory_order_relaxed);
    }
    rdmud_engine_flush(transport->engine, now);
    return arrivals;
}

static bool program_is_in_charge(const rdmud_transport_t *transport, rdmud_time_t now)
{
    rdmud_time_t polled_at = atomic_load_explicit(&transport->polled_at, memory_order_relaxed);
    return polled_at + helper.interval / 4 > now
           && !atomic_load_explicit(&transport->is_quiet, memory_order_relaxed);
}

static struct pollfd armed(rdmud_link_t *link)
{
    return (struct pollfd){.fd = link->ops->arm(link), .events = POLLIN};
}

/* Makes progress, sets the alarm, lists the links to sleep on and returns their number. */
static nfds_t take_charge(rdmud_transport_t *transport, struct pollfd *links)
{
    nfds_t count = 0;
    rdmud_lock(&transport->lock);
    for (int i = 0; i < transport->open.count; i++) {
        rdmud_link_t *link = transport->open.links[i];
        links[count++] = armed(link);
        if (NULL != link->rc) {
            links[count++] = armed(&link->rc->link);
        }
    }
    /* More may be waiting behind a batch, and it would not show on the descriptors. */
    rdmud_time_t deadline =
        0 != rdmud_progress_unseen(transport) ? 0 : rdmud_engine_deadline(transport->engine);
    transport->helper_is_dormant = deadline > rdmud_now() + helper.interval;
    set_alarm(deadline);
    rdmud_unlock(&transport->lock);
    return count;
}

static void *run(void *argument)
{
    rdmud_transport_t *transport = argument;
    struct pollfd waits[1 + 2 * RDMUD_MAX_LINKS] = {{.fd = helper.timer, .events = POLLIN}};
    for (;;) {
        nfds_t count = 1;
        rdmud_time_t now = rdmud_now();
        if (program_is_in_charge(transport, now)) {
            set_alarm(now + helper.interval);
        } else {
            count += take_charge(transport, waits + 1);
        }
        /* After setting the alarm, which would undo the one that rdmud_helper_stop sets. */
        if (atomic_load(&helper.must_stop)) {
            return NULL;
        }
        (void) poll(waits, count, -1);
    }
}

void rdmud_helper_rouse(void)
{
    rdmud_transport.helper_is_dormant = false;
    set_alarm(rdmud_now() + helper.interval);
}

int rdmud_helper_start(void)
{
    helper.interval = rdmud_params.progress_interval * RDMUD_MICROSECOND;
    atomic_store(&helper.must_stop, false);
    helper.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (helper.timer < 0) {
        return errno;
    }
    /* The program's signals are not ours to receive. */
    sigset_t all;
    sigset_t usual;
    (void) sigfillset(&all);
    (void) pthread_sigmask(SIG_SETMASK, &all, &usual);
    int error = pthread_create(&helper.thread, NULL, run, &rdmud_transport);
    (void) pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (0 != error) {
        (void) close(helper.timer);
        return error;
    }
    (void) pthread_setname_np(helper.thread, "rdmud-helper");
    helper.is_running = true;
    return 0;
}

void rdmud_helper_stop(void)
{
    if (helper.is_running) {
        atomic_store(&helper.must_stop, true);
        set_alarm(0);
        (void) pthread_join(helper.thread, NULL);
        (void) close(helper.timer);
        helper.is_running = false;
    }
}
