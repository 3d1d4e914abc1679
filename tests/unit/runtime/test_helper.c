/* When the helper wakes and when it takes over. The helper is a real thread, but its clock, its
 * alarm and its engine are made here, and only one thread runs at a time. */
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/assist.h"
#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/scheduling.h"

#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/timerfd.h>

#include <cmocka.h>

#define INTERVAL RDMUD_MILLISECOND
#define TICK (2 * RDMUD_MICROSECOND)

rdmud_params_t rdmud_params = {.progress_interval = INTERVAL / RDMUD_MICROSECOND};

static rdmud_context_t context;
static rdmud_time_t now = RDMUD_SECOND;
static rdmud_time_t alarm_at;
static uint32_t window_accesses;
static int waited_links;
static sem_t has_rung;
static sem_t is_asleep;
static struct {
    int wakes;
    int alarms_set;
    int rounds; /* of progress that the helper has made */
} counts;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_timerfd_settime(int timer, int flags, const struct itimerspec *alarm, void *old);
int __wrap_poll(struct pollfd *entries, nfds_t count, int timeout);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void) clock;
    *time = (struct timespec){(time_t) (now / RDMUD_SECOND), (long) (now % RDMUD_SECOND)};
    return 0;
}

int __wrap_timerfd_settime(int timer, int flags, const struct itimerspec *alarm, void *old)
{
    (void) timer, (void) flags, (void) old;
    rdmud_time_t at = (rdmud_time_t) alarm->it_value.tv_sec * RDMUD_SECOND
                      + (rdmud_time_t) alarm->it_value.tv_nsec;
    alarm_at = 0 == at ? RDMUD_NEVER : at - 1;
    counts.alarms_set++;
    if (0 == alarm_at) {
        sem_post(&has_rung);
    }
    return 0;
}

int __wrap_poll(struct pollfd *entries, nfds_t count, int timeout)
{
    (void) entries, (void) timeout;
    waited_links = (int) count - 1;
    sem_post(&is_asleep);
    sem_wait(&has_rung);
    return 1;
}

/* A build with _FORTIFY_SOURCE calls poll by this name. */
int __wrap___poll_chk(struct pollfd *entries, nfds_t count, int timeout)
    __attribute__((alias("__wrap_poll")));

/* The engine has nothing to do. */

int rdmud_engine_poll(rdmud_engine_t *engine, bool every_link, rdmud_time_t time)
{
    (void) engine, (void) every_link, (void) time;
    counts.rounds++;
    return 0;
}

void rdmud_engine_shelve(rdmud_engine_t *engine)
{
    (void) engine;
}

void rdmud_engine_flush(rdmud_engine_t *engine, rdmud_time_t time)
{
    (void) engine, (void) time;
}

rdmud_time_t rdmud_engine_deadline(const rdmud_engine_t *engine)
{
    (void) engine;
    return RDMUD_NEVER;
}

/* A peer that accesses a window again some time after each answer. */
static struct {
    int requests;
    rdmud_time_t gap;
    rdmud_time_t next_at;
} origin;

rdmud_time_t rdmud_assist_round(rdmud_context_t *own)
{
    now += 0 == origin.gap ? 0 : TICK;
    if (0 != origin.requests && now >= origin.next_at) {
        origin.requests--;
        origin.next_at = now + origin.gap;
        window_accesses++;
    }
    (void) rdmud_progress_without_delivery(own);
    return rdmud_engine_deadline(own->engine);
}

bool rdmud_engine_spares_link(const rdmud_engine_t *engine, const rdmud_link_t *link)
{
    (void) engine, (void) link;
    return false;
}

uint32_t rdmud_engine_window_accesses(const rdmud_engine_t *engine)
{
    (void) engine;
    return window_accesses;
}

void rdmud_schedule_promptly(void)
{
}

static void wake(void)
{
    counts.wakes++;
    sem_post(&has_rung);
    sem_wait(&is_asleep);
}

static void pass(rdmud_time_t time)
{
    for (rdmud_time_t end = now + time; now < end;) {
        now += TICK;
        if (alarm_at <= now) {
            alarm_at = RDMUD_NEVER;
            wake();
        }
    }
}

/* The program polls once in each period. If it is busy, every poll leaves work behind. */
static void poll_for(rdmud_time_t time, rdmud_time_t period, bool is_busy)
{
    for (rdmud_time_t end = now + time; now < end;) {
        pass(period);
        rdmud_lock(&context.lock);
        rdmud_helper_note_poll(&context);
        if (is_busy) {
            rdmud_helper_expect_work(&context);
        }
        rdmud_unlock(&context.lock);
    }
}

static void expect_takeover_within(rdmud_time_t time)
{
    counts.rounds = 0;
    pass(time + TICK);
    assert_int_equal(1, counts.rounds);
}

static int arm(rdmud_link_t *link)
{
    (void) link;
    return 0;
}

static int start(void **state)
{
    (void) state;
    static const rdmud_link_ops_t ops = {.arm = arm};
    static rdmud_link_t link = {.ops = &ops};
    context = (rdmud_context_t){.open = {.count = 1, .links = {&link}}};
    window_accesses = 0;
    origin.gap = 0;
    sem_init(&has_rung, 0, 0);
    sem_init(&is_asleep, 0, 0);
    int error = rdmud_helper_start(&context);
    sem_wait(&is_asleep);
    counts.wakes = counts.alarms_set = counts.rounds = 0;
    return error;
}

static int stop(void **state)
{
    (void) state;
    rdmud_helper_stop(&context);
    return 0;
}

static void helper__sleeps_through_a_ping_pong(void **state)
{
    (void) state;
    poll_for(200 * INTERVAL, TICK, false);
    counts.alarms_set = 0;
    poll_for(600 * INTERVAL, TICK, false);
    assert_int_equal(0, counts.wakes);
    assert_in_range(counts.alarms_set, 75, 100);
}

static void helper__sleeps_while_the_program_is_busy(void **state)
{
    (void) state;
    poll_for(300 * INTERVAL, TICK, true);
    assert_int_equal(0, counts.wakes);
    assert_in_range(counts.alarms_set, 300, 400);
}

static void helper__sleeps_on_when_a_ping_pong_turns_busy(void **state)
{
    (void) state;
    for (rdmud_time_t stay = 200 * INTERVAL; stay < 208 * INTERVAL; stay += INTERVAL) {
        poll_for(stay, TICK, false);
        poll_for(TICK, TICK, true);
    }
    assert_int_equal(0, counts.wakes);
}

static void helper__leaves_progress_to_a_slow_poller(void **state)
{
    (void) state;
    poll_for(300 * INTERVAL, 2 * INTERVAL / 5, true);
    assert_int_equal(0, counts.rounds);
    assert_in_range(counts.wakes, 1, 300);
}

static void helper__waits_for_a_long_round(void **state)
{
    (void) state;
    poll_for(INTERVAL, TICK, true);
    rdmud_lock(&context.lock);
    pass(5 * INTERVAL);
    rdmud_unlock(&context.lock);
    expect_takeover_within(INTERVAL / 2);
}

static void helper__takes_over_whenever_the_program_leaves(void **state)
{
    (void) state;
    for (rdmud_time_t stay = TICK; stay < 3 * INTERVAL; stay += 7 * TICK) {
        poll_for(stay, TICK, true);
        expect_takeover_within(3 * INTERVAL / 2);
    }
    for (rdmud_time_t stay = 200 * INTERVAL; stay < 208 * INTERVAL; stay += INTERVAL / 2) {
        poll_for(stay, TICK, false);
        expect_takeover_within(17 * INTERVAL / 2);
    }
}

static void helper__comes_soon_for_work_left_after_a_ping_pong(void **state)
{
    (void) state;
    for (rdmud_time_t stay = 200 * INTERVAL; stay < 208 * INTERVAL; stay += INTERVAL) {
        poll_for(stay, TICK, false);
        rdmud_lock(&context.lock);
        rdmud_helper_expect_work(&context);
        rdmud_unlock(&context.lock);
        expect_takeover_within(INTERVAL);
    }
}

static void helper__takes_over_a_quiet_engine_and_then_sleeps(void **state)
{
    (void) state;
    poll_for(5 * INTERVAL, TICK, false);
    context.is_quiet = true;
    poll_for(100 * INTERVAL, TICK, false);
    assert_int_equal(1, counts.rounds);
    assert_int_equal(1, counts.wakes);
}

static void helper__watches_closely_until_its_time_is_up(void **state)
{
    (void) state;
    poll_for(200 * INTERVAL, TICK, false);
    context.helper.watch_until = RDMUD_NEVER;
    rdmud_helper_wake(&context);
    expect_takeover_within(RDMUD_SHORT_PAUSE);
    for (rdmud_time_t stay = TICK; stay < 40 * INTERVAL; stay += stay / 2) {
        counts.wakes = 0;
        poll_for(4 * TICK + stay, TICK, false);
        assert_int_equal(0, counts.wakes);
        expect_takeover_within(RDMUD_SHORT_PAUSE);
    }
    context.helper.watch_until = 0;
    counts.wakes = counts.alarms_set = 0;
    poll_for(30 * INTERVAL, TICK, true);
    assert_int_equal(0, counts.wakes);
    assert_in_range(counts.alarms_set, 30, 41);
}

/* A packet wakes the helper if that is waiting on the links, as it does while it is in charge. */
static void access_window(void)
{
    window_accesses++;
    if (waited_links > 0) {
        wake();
    }
}

/* A peer accesses a window before each poll. */
static void serve_for(rdmud_time_t time, rdmud_time_t period)
{
    for (rdmud_time_t end = now + time; now < end;) {
        access_window();
        poll_for(period, period, true);
    }
}

static void helper__serves_the_windows_of_a_slow_poller(void **state)
{
    (void) state;
    for (rdmud_time_t period = 160 * RDMUD_MICROSECOND; period < INTERVAL; period += 10 * TICK) {
        serve_for(20 * INTERVAL, period);
        counts.wakes = counts.rounds = 0;
        serve_for(100 * period, period);
        assert_int_equal(100, counts.rounds);
        assert_int_equal(100, counts.wakes);

        poll_for(10 * INTERVAL, INTERVAL / 4, true);
        counts.rounds = 0;
        poll_for(10 * INTERVAL, INTERVAL / 4, true);
        assert_int_equal(0, counts.rounds);
    }
}

/* Returns how often the helper had to be woken for 100 requests. */
static int serve_origin(rdmud_time_t gap)
{
    origin.requests = 100;
    origin.gap = gap;
    counts.wakes = 0;
    while (0 != origin.requests) {
        pass(gap);
        wake();
    }
    assert_in_range(now - (origin.next_at - gap), 0, RDMUD_SHORT_PAUSE / 2);
    return counts.wakes;
}

static void helper__stays_awake_only_between_close_requests(void **state)
{
    (void) state;
    assert_int_equal(2, serve_origin(10 * TICK));
    assert_int_equal(100, serve_origin(50 * TICK));
}

static void helper__leaves_windows_to_a_program_that_stays(void **state)
{
    (void) state;
    poll_for(INTERVAL, TICK, true);
    serve_for(6 * INTERVAL, TICK);
    counts.wakes = counts.alarms_set = 0;
    serve_for(30 * INTERVAL, TICK);
    assert_int_equal(0, counts.wakes);
    assert_in_range(counts.alarms_set, 30, 41);
}

static void hold(void)
{
    rdmud_lock(&context.lock);
    rdmud_helper_expect_work(&context);
    rdmud_helper_note_hold(&context, now, now);
    rdmud_unlock(&context.lock);
}

/* Bursts of held messages, each followed by a wait in MPI. */
static void stream(int bursts, rdmud_time_t wait)
{
    for (int i = 0; i < bursts; i++) {
        hold();
        poll_for(wait, TICK / 2, true);
    }
}

static void helper__sends_held_messages_within_a_short_pause(void **state)
{
    (void) state;
    for (rdmud_time_t stay = TICK; stay < 300 * INTERVAL; stay += stay / 2) {
        poll_for(stay, TICK, false);
        hold();
        expect_takeover_within(RDMUD_SHORT_PAUSE);
    }
    for (int bursts = 0; bursts < 40; bursts++) {
        stream(bursts, 15 * TICK);
        hold();
        expect_takeover_within(RDMUD_SHORT_PAUSE);
    }
}

static void helper__sends_held_messages_after_standing_by(void **state)
{
    (void) state;
    poll_for(TICK, TICK, true);
    pass(INTERVAL + TICK);
    assert_int_equal(1, counts.wakes);
    assert_int_equal(0, counts.rounds);
    hold();
    expect_takeover_within(RDMUD_SHORT_PAUSE);
}

static void helper__sleeps_through_a_stream_of_held_messages(void **state)
{
    (void) state;
    stream(1000, 5 * TICK);
    assert_int_equal(0, counts.wakes);
    assert_in_range(counts.alarms_set, 1, 1000 * 5 * TICK / (RDMUD_SHORT_PAUSE / 2));
}

static void helper__spares_a_program_that_sent_its_held_messages(void **state)
{
    (void) state;
    for (int step = 0; step < 20; step++) {
        stream(1, TICK);
        pass(INTERVAL / 2);
    }
    assert_int_equal(0, counts.wakes);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(helper__sleeps_through_a_ping_pong),
        TEST(helper__sleeps_while_the_program_is_busy),
        TEST(helper__sleeps_on_when_a_ping_pong_turns_busy),
        TEST(helper__leaves_progress_to_a_slow_poller),
        TEST(helper__waits_for_a_long_round),
        TEST(helper__takes_over_whenever_the_program_leaves),
        TEST(helper__comes_soon_for_work_left_after_a_ping_pong),
        TEST(helper__takes_over_a_quiet_engine_and_then_sleeps),
        TEST(helper__watches_closely_until_its_time_is_up),
        TEST(helper__serves_the_windows_of_a_slow_poller),
        TEST(helper__stays_awake_only_between_close_requests),
        TEST(helper__leaves_windows_to_a_program_that_stays),
        TEST(helper__sends_held_messages_within_a_short_pause),
        TEST(helper__sends_held_messages_after_standing_by),
        TEST(helper__sleeps_through_a_stream_of_held_messages),
        TEST(helper__spares_a_program_that_sent_its_held_messages),
    };
    return cmocka_run_group_tests_name("helper", tests, NULL, NULL);
}
