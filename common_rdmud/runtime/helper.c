#include "common_rdmud/runtime/helper.h"

#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/assist.h"
#include "common_rdmud/runtime/scheduling.h"
#include "link/rc.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Putting off the alarm is a system call. So while messages move only on the fast path or on
 * connections, the pause before the alarm grows with the time that this has lasted, up to a
 * bound. */
enum {
    CALM_PER_PAUSE = 16,
    LONGEST_PAUSE = 8, /* intervals */
    POLLS_PER_CLOCK = 16,
    POLLS_TO_RESUME = 4, /* with fewer, a program does not take over from a helper that watches */
    INTERVALS_PER_ACCESS = 4, /* for which an access to a window has the helper watch closely */
};

/* While accesses to windows follow each other this closely, the helper polls for the next one. That
 * takes no more of the core than sleeping and waking would. */
#define LINGER_TIME (60 * RDMUD_MICROSECOND)

static rdmud_time_t interval(void)
{
    return rdmud_params.progress_interval * RDMUD_MICROSECOND;
}

static rdmud_time_t short_pause(void)
{
    return RDMUD_MIN(RDMUD_SHORT_PAUSE, interval());
}

static void set_alarm(const rdmud_context_t *context, rdmud_time_t when)
{
    struct itimerspec alarm = {.it_value = {0, 0}};
    if (RDMUD_NEVER != when) {
        alarm.it_value.tv_sec = (time_t) (when / RDMUD_SECOND);
        alarm.it_value.tv_nsec = (long) (when % RDMUD_SECOND) | 1; /* all zero would disarm it */
    }
    (void) timerfd_settime(context->helper.timer, TFD_TIMER_ABSTIME, &alarm, NULL);
}

int rdmud_progress_without_delivery(rdmud_context_t *context)
{
    rdmud_time_t now = rdmud_now();
    int arrivals = rdmud_engine_poll(context->engine, true, now);
    if (0 != arrivals) {
        rdmud_engine_shelve(context->engine);
        context->busy_at = now = rdmud_now();
        atomic_store_explicit(&context->is_quiet, false, memory_order_relaxed);
    }
    rdmud_engine_flush(context->engine, now);
    return arrivals;
}

/* Call this after setting the alarm, so that the program's next alarm replaces the helper's and not
 * the reverse. The program sets one after `polls` polls, or at the next if that is 0. Returns false
 * if messages are held back. */
static bool forget_program(rdmud_context_t *context, int polls)
{
    atomic_store(&context->helper.alarm_at, 0);
    return RDMUD_HELPER_MUST_FLUSH != atomic_exchange(&context->helper.polls_left, polls);
}

/* Under a close watch, a program that has let the alarm ring gets no second chance. It could
 * otherwise come back just in time, again and again, and serve only one request each time. */
static bool has_polled(const rdmud_helper_t *helper)
{
    rdmud_time_t alarm_at = atomic_load(&helper->alarm_at);
    return 0 != atomic_load(&helper->polls_left)
           && alarm_at > (atomic_load(&helper->is_watching) ? rdmud_now() : 0);
}

/* Whether the helper is in charge under a close watch, and the program has yet to earn its turn. */
static bool keeps_charge(const rdmud_helper_t *helper)
{
    int polls_left = atomic_load(&helper->polls_left);
    return 0 == atomic_load(&helper->alarm_at) && polls_left > 1 && polls_left <= POLLS_TO_RESUME;
}

/* One round of a bulk transfer can outlast the interval, so a lock that is held counts as a poll.
 * It does not while messages are held back, since the program may be sending to other peers. */
static bool program_is_in_charge(const rdmud_context_t *context)
{
    return RDMUD_HELPER_MUST_FLUSH != atomic_load(&context->helper.polls_left)
           && !keeps_charge(&context->helper)
           && (rdmud_lock_is_held(&context->lock)
               || (has_polled(&context->helper) && !atomic_load(&context->is_quiet)));
}

static struct pollfd armed(rdmud_link_t *link)
{
    return (struct pollfd){.fd = link->ops->arm(link), .events = POLLIN};
}

/* The descriptors on which the helper sleeps. The first `always_count` are its alarm and the links
 * that the program does not poll. The rest matter only while the helper is in charge. */
typedef struct waits {
    struct pollfd entries[2 + 2 * RDMUD_MAX_LINKS];
    nfds_t always_count;
    nfds_t count;
    rdmud_time_t alarm_at;  /* as the helper has set it while in charge, or 0 */
    rdmud_time_t served_at; /* when it last served an access to a window */
    rdmud_time_t lingers_until;
} waits_t;

static void arm_links(const rdmud_context_t *context, bool spare_ones, waits_t *waits)
{
    for (int i = 0; i < context->open.count; i++) {
        rdmud_link_t *link = context->open.links[i];
        if (rdmud_engine_spares_link(context->engine, link) == spare_ones) {
            waits->entries[waits->count++] = armed(link);
        }
        if (NULL != link->rc && !spare_ones) {
            waits->entries[waits->count++] = armed(&link->rc->link);
        }
    }
}

/* Whether one of the links could not be armed. */
static bool lacks_wake_up(const waits_t *waits)
{
    bool is_lacking = false;
    for (nfds_t i = 1; i < waits->count; i++) {
        is_lacking |= waits->entries[i].fd < 0;
    }
    return is_lacking;
}

/* Gives the program half a pause to poll. Returns false if the helper must take over after all. */
static bool stand_by(rdmud_context_t *context, waits_t *waits)
{
    waits->count = waits->always_count;
    waits->alarm_at = 0;
    bool is_watching = atomic_load(&context->helper.is_watching);
    set_alarm(context, rdmud_now() + (is_watching ? short_pause() : interval()) / 2);
    return forget_program(context, 0) && is_watching == atomic_load(&context->helper.is_watching);
}

/* Each packet moves the deadline, so an alarm that is somewhat too early is left as it is. */
static void ring_by(const rdmud_context_t *context, waits_t *waits, rdmud_time_t deadline,
                    rdmud_time_t now)
{
    if (waits->alarm_at > deadline || waits->alarm_at <= now + (deadline - now) / 4) {
        waits->alarm_at = deadline;
        set_alarm(context, deadline);
    }
}

/* Runs one round, and returns when the next is due. */
static rdmud_time_t run_round(rdmud_context_t *context, waits_t *waits)
{
    uint32_t accesses = rdmud_engine_window_accesses(context->engine);
    rdmud_time_t deadline = rdmud_assist_round(context);
    rdmud_time_t now = rdmud_now();
    if (accesses != rdmud_engine_window_accesses(context->engine)) {
        waits->lingers_until = now - waits->served_at < LINGER_TIME ? now + LINGER_TIME : 0;
        waits->served_at = now;
    }
    return now < waits->lingers_until ? 0 : deadline;
}

/* Makes progress, sets the alarm, and lists the links to sleep on. Returns false if more work is
 * due already. */
static bool take_charge(rdmud_context_t *context, waits_t *waits)
{
    /* The helper has been standing by unless it listed more links. */
    rdmud_lock_as_helper(&context->lock, waits->count == waits->always_count);
    context->helper.pace = RDMUD_PACE_BUSY;
    waits->count = 1;
    arm_links(context, true, waits);
    waits->always_count = waits->count;
    arm_links(context, false, waits);
    if (context->has_shm) {
        waits->entries[waits->count++] =
            (struct pollfd){.fd = context->shm.address.pipe, .events = POLLIN};
    }
    rdmud_time_t deadline = run_round(context, waits);
    rdmud_time_t now = rdmud_now();
    rdmud_time_t next_look = now + interval();
    if (lacks_wake_up(waits)) {
        deadline = RDMUD_MIN(deadline, next_look);
    }
    context->helper.is_dormant = deadline > next_look;
    if (0 != atomic_load(&context->helper.alarm_at)) {
        waits->alarm_at = 0; /* the program has replaced it */
    }
    if (deadline > now) {
        ring_by(context, waits, deadline, now);
    }
    (void) forget_program(context, atomic_load(&context->helper.is_watching) ? POLLS_TO_RESUME : 0);
    /* A busy helper would have the lock again before a thread that waits for it has woken. */
    return rdmud_unlock_mutex(&context->lock) ? stand_by(context, waits) : deadline > now;
}

static bool spare_link_calls(const waits_t *waits)
{
    bool is_readable = false;
    for (nfds_t i = 1; i < waits->always_count; i++) {
        is_readable |= 0 != waits->entries[i].revents;
    }
    return is_readable;
}

static bool must_take_charge(const rdmud_context_t *context, const waits_t *waits)
{
    return 0 == waits->count || !program_is_in_charge(context) || spare_link_calls(waits);
}

static void *run(void *argument)
{
    rdmud_context_t *context = argument;
    rdmud_schedule_promptly();
    rdmud_become_helper();
    (void) rdmud_lock_allow_bias(); /* here, so that the program does not wait for it */
    waits_t waits = {.entries = {{.fd = context->helper.timer, .events = POLLIN}}};
    for (;;) {
        bool may_sleep = (!must_take_charge(context, &waits) && stand_by(context, &waits))
                         || take_charge(context, &waits);
        /* This test must follow the setting of the alarm, which may have overwritten the alarm that
         * rdmud_helper_stop set. */
        if (atomic_load(&context->helper.must_stop)) {
            return NULL;
        }
        if (may_sleep) {
            (void) poll(waits.entries, waits.count, -1);
        }
    }
}

/* The remaining functions run on the program's threads. */

static void ring_after(rdmud_context_t *context, rdmud_time_t start, rdmud_time_t pause)
{
    rdmud_helper_t *helper = &context->helper;
    helper->put_off_at = start + pause - pause / 4;
    helper->is_dormant = false;
    atomic_store(&helper->alarm_at, start + pause);
    set_alarm(context, start + pause);
}

static bool review_watch(rdmud_helper_t *helper, rdmud_time_t now)
{
    bool is_watching = now < helper->watch_until;
    atomic_store_explicit(&helper->is_watching, is_watching, memory_order_relaxed);
    return is_watching;
}

/* A program that never leaves MPI serves its windows itself, and need not pay for the watch. */
static void review_windows(rdmud_context_t *context, rdmud_time_t now)
{
    rdmud_helper_t *helper = &context->helper;
    uint32_t accesses = rdmud_engine_window_accesses(context->engine);
    if (helper->was_away && accesses != helper->window_accesses) {
        helper->was_away = false;
        helper->window_accesses = accesses;
        helper->watch_until = now + INTERVALS_PER_ACCESS * interval();
    }
}

void rdmud_helper_put_off(rdmud_context_t *context, rdmud_time_t now)
{
    rdmud_helper_t *helper = &context->helper;
    if (keeps_charge(helper)) {
        return;
    }
    atomic_store_explicit(&helper->polls_left, POLLS_PER_CLOCK, memory_order_relaxed);
    helper->was_away |= now > helper->seen_at + RDMUD_SHORT_PAUSE;
    helper->seen_at = now;
    bool is_due = now >= helper->put_off_at || 0 == atomic_load(&helper->alarm_at);
    if (!is_due || !helper->is_running
        || atomic_load_explicit(&context->is_quiet, memory_order_relaxed)) {
        return;
    }
    if (RDMUD_PACE_BUSY == helper->pace) {
        helper->calm_since = now;
    }
    review_windows(context, now);
    rdmud_time_t pause = (now - helper->calm_since) / CALM_PER_PAUSE;
    pause = review_watch(helper, now)
                ? short_pause()
                : RDMUD_MAX(interval(), RDMUD_MIN(pause, LONGEST_PAUSE * interval()));
    helper->pace = pause > interval() ? RDMUD_PACE_DOZING : RDMUD_PACE_CALM;
    ring_after(context, now, pause);
}

void rdmud_helper_wake(rdmud_context_t *context)
{
    rdmud_time_t now = rdmud_now();
    atomic_store_explicit(&context->helper.polls_left, 0, memory_order_relaxed);
    ring_after(context, now, review_watch(&context->helper, now) ? short_pause() : interval());
}

/* A near alarm is dear to set. So while holds follow each other closely, one alarm covers several
 * and stays near. After any other hold, the next poll puts it off before it can interrupt. */
void rdmud_helper_cover_hold(rdmud_context_t *context, rdmud_time_t since, rdmud_time_t now)
{
    rdmud_helper_t *helper = &context->helper;
    if (since != helper->held_since && since - helper->held_since < RDMUD_SHORT_PAUSE) {
        helper->watch_until = RDMUD_MAX(helper->watch_until, since + RDMUD_SHORT_PAUSE);
    }
    helper->held_since = since;
    bool is_watching = review_watch(helper, now);
    rdmud_time_t alarm_at = atomic_load(&helper->alarm_at);
    if (helper->is_running
        && (alarm_at > since + RDMUD_SHORT_PAUSE || alarm_at < now + RDMUD_SHORT_PAUSE / 4)) {
        helper->pace = RDMUD_PACE_BUSY;
        ring_after(context, since, RDMUD_SHORT_PAUSE);
    }
    helper->put_off_at = is_watching ? helper->put_off_at : 0;
}

int rdmud_helper_start(rdmud_context_t *context)
{
    atomic_store(&context->helper.must_stop, false);
    context->helper.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (context->helper.timer < 0) {
        return errno;
    }
    /* The new thread inherits a full mask, so that it never receives the program's signals. */
    sigset_t all;
    sigset_t usual;
    (void) sigfillset(&all);
    (void) pthread_sigmask(SIG_SETMASK, &all, &usual);
    int error = pthread_create(&context->helper.thread, NULL, run, context);
    (void) pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (0 != error) {
        (void) close(context->helper.timer);
        return error;
    }
    (void) pthread_setname_np(context->helper.thread, "rdmud-helper");
    rdmud_lock(&context->lock);
    context->helper.is_running = true;
    rdmud_unlock(&context->lock);
    return 0;
}

void rdmud_helper_stop(rdmud_context_t *context)
{
    if (context->helper.is_running) {
        atomic_store(&context->helper.must_stop, true);
        set_alarm(context, 0);
        (void) pthread_join(context->helper.thread, NULL);
        (void) close(context->helper.timer);
        context->helper.is_running = context->helper.is_dormant = false;
        context->helper.pace = RDMUD_PACE_BUSY;
    }
}
