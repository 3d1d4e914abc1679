/* Links that use threads, on a model of RoCE hardware whose slow calls are held until the test lets
 * them go. The test's own thread stands for the one that holds the engine's lock. */
#include "tests/link/verbs/rc/support.h"

#include "tests/link/model/verbs.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

enum {
    OUR_PORT = 2,
    NO_CALL = MODEL_SLOW_CALLS,
    MOST_RESOLUTIONS = 16,
};

static pthread_t user;
static atomic_int held_call;
static atomic_int holding;       /* threads */
static atomic_int calls_by_user; /* none of which is held */

/* Evaluates the condition until it holds. The deadline only turns a hang into a failure. */
#define AWAIT(condition)                                                                \
    for (time_t deadline = time(NULL) + LINK_WAIT_SECONDS; !(condition); usleep(100)) { \
        assert_true(time(NULL) <= deadline);                                            \
    }

static void hold(model_slow_call_t call)
{
    if (pthread_equal(user, pthread_self())) {
        calls_by_user++;
    } else if ((int) call == held_call) {
        holding++;
        while ((int) call == held_call) {
            usleep(100);
        }
        holding--;
    }
}

static int verdict_on(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route)
{
    int error = 0;
    AWAIT(EINPROGRESS != (error = link->ops->route_to(link, address, route)));
    return error;
}

/* Only the sender uses threads. */
static pair_t start(int rc_max)
{
    model.port.link_layer = IBV_LINK_LAYER_ETHERNET;
    model.port.lid = model.port.lmc = 0;
    model.gid_index = 1;
    model.has_channels = model.erases_completions = true;
    model_allow_threads();
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = rc_max;
    settings.uses_threads = true;
    pair_t pair = {.sender = start_link(RDMUD_PORT_VERBS, &settings)};
    settings.self = RECEIVER_NAME;
    settings.uses_threads = false;
    settings.rc_max = 3;
    pair.receiver = start_link(RDMUD_PORT_VERBS, &settings);
    user = pthread_self();
    held_call = NO_CALL;
    calls_by_user = 0;
    model.before = hold;
    return pair;
}

static pair_t start_routed(int rc_max)
{
    pair_t pair = start(rc_max);
    assert_int_equal(0, verdict_on(pair.sender, &pair.receiver->address, &pair.route));
    return pair;
}

static void finish(pair_t *pair)
{
    assert_int_equal(0, calls_by_user);
    close_pair(pair);
}

static void route_to__lets_other_traffic_pass(void **state)
{
    (void) state;
    pair_t pair = start_routed(0);
    rdmud_link_t *link = pair.sender;
    rdmud_address_t address = pair.receiver->address;
    rdmud_route_t route;
    held_call = MODEL_CREATE_AH;
    for (int i = 1; i <= 3 * MOST_RESOLUTIONS; i++) {
        address.host[8] = (uint8_t) i;
        assert_int_equal(EINPROGRESS, link->ops->route_to(link, &address, &route));
    }
    AWAIT(MOST_RESOLUTIONS <= holding);
    link->ops->keep(link, &pair.route);
    link->ops->prune(link);
    check_mixed_batches(&pair);
    assert_int_equal(MOST_RESOLUTIONS, holding);
    held_call = NO_CALL;
    assert_int_equal(0, verdict_on(link, &address, &route));
    finish(&pair);
}

static void route_to__gives_a_failure_and_tries_again(void **state)
{
    (void) state;
    pair_t pair = start(0);
    rdmud_link_t *link = pair.sender;
    model.ah_failures = 4;
    assert_int_equal(ETIMEDOUT, verdict_on(link, &pair.receiver->address, &pair.route));
    AWAIT(0 == link->ops->route_to(link, &pair.receiver->address, &pair.route));
    check_mixed_batches(&pair);
    finish(&pair);
}

/* The receiver writes first, and the sender finds its route from that. */
static void be_a_stranger(pair_t *pair)
{
    pair_t first = {.sender = pair->receiver, .receiver = pair->sender};
    assert_int_equal(0, verdict_on(first.sender, &first.receiver->address, &first.route));
    calls_by_user = 0;
    assert_int_equal(1, offer_one(&first, 0, 8));
    rdmud_link_t *link = pair->sender;
    rdmud_arrival_t *arrival = borrow(link);
    held_call = MODEL_CREATE_AH;
    assert_int_equal(0, link->ops->route_back(link, arrival, RECEIVER_NAME, &pair->route));
    link->ops->release(link, arrival);
    AWAIT(1 == holding);
    assert_int_equal(0, offer_one(pair, 0, 8));
    assert_false(link->ops->send_one(link, &pair->route, "", 1));
}

static void await_delivery(pair_t *pair)
{
    AWAIT(0 != offer_one(pair, 0, 8) && 0 == pair->sender->errors);
    expect(pair->receiver, 0, equal_lengths(8), 1);
}

static void route_back__takes_nothing_until_it_is_resolved(void **state)
{
    (void) state;
    pair_t pair = start(0);
    be_a_stranger(&pair);
    held_call = NO_CALL;
    await_delivery(&pair);
    finish(&pair);
}

static bool is_sent(pair_t *pair)
{
    uint64_t errors = pair->sender->errors;
    return 1 == offer_one(pair, 0, 8) && errors == pair->sender->errors;
}

static void route_back__loses_what_it_is_given_while_it_fails(void **state)
{
    (void) state;
    pair_t pair = start(0);
    be_a_stranger(&pair);
    model.ah_failures = 6;
    held_call = NO_CALL;
    AWAIT(0 != offer_one(&pair, 0, 8));
    assert_int_equal(1, pair.sender->errors);
    assert_int_equal(ETIMEDOUT, pair.sender->last_error);
    AWAIT(is_sent(&pair));
    expect(pair.receiver, 0, equal_lengths(8), 1);
    finish(&pair);
}

static void tend__drops_a_handle_that_was_begun_before_the_gid_moved(void **state)
{
    (void) state;
    pair_t pair = start(0);
    be_a_stranger(&pair);
    model.gid_index = 3;
    model_raise(IBV_EVENT_GID_CHANGE, OUR_PORT);
    pair.sender->ops->tend(pair.sender);
    held_call = NO_CALL;
    await_delivery(&pair);
    finish(&pair);
}

/* These helpers handle two endpoints: one of the sender's, and one of the receiver's. The
 * receiver's calls are made at once, and are not counted. */

static void begin_open(const pair_t *ports, ep_t *near)
{
    *near = (ep_t){.rc = ports->sender->rc};
    int error = near->rc->ops->open(near->rc, near, &near->route, &near->token);
    assert_true(0 == error || EINPROGRESS == error);
    near->opens = 0 == error;
}

static void begin_close(ep_t *near)
{
    near->closes = 0 == near->rc->ops->close(near->rc, &near->route);
}

static void answer(const pair_t *ports, const ep_t *near, ep_t *far)
{
    int calls = calls_by_user;
    open_ep(ports->receiver, far);
    assert_int_equal(0, connect_ep(far, near, false));
    calls_by_user = calls;
}

static int polled(rdmud_rc_t *rc, const int *count)
{
    poll_nothing(&rc->link);
    take_events(rc);
    return *count;
}

static void join(const pair_t *ports, ep_t *near, ep_t *far)
{
    begin_open(ports, near);
    AWAIT(1 == polled(near->rc, &near->opens));
    answer(ports, near, far);
    assert_int_equal(0, connect_ep(near, far, true));
    AWAIT(1 == polled(near->rc, &near->ups));
}

/* If the call is one of the step's, the step stays unfinished while datagrams and another
 * connection carry traffic. Its end wakes a sleeper. */
static void pass_step(wire_t *steady, const int *count, bool has_call)
{
    rdmud_rc_t *rc = steady->near.rc;
    if (has_call) {
        AWAIT(0 == polled(rc, count) && 1 == holding);
        check_mixed_batches(&steady->ports);
        check_datagrams(steady);
        assert_int_equal(0, *count);
        struct pollfd sleeper = {.fd = rc->link.ops->arm(&rc->link), .events = POLLIN};
        held_call = NO_CALL;
        assert_int_equal(1, poll(&sleeper, 1, LINK_WAIT_SECONDS * 1000));
    }
    AWAIT(1 == polled(rc, count));
}

static void connection__lets_other_traffic_pass_at_every_step(void **state)
{
    (void) state;
    wire_t steady = {.ports = start_routed(2)};
    join(&steady.ports, &steady.near, &steady.far);
    for (int call = MODEL_CREATE_QP; call < MODEL_SLOW_CALLS; call++) {
        wire_t wire = {.ports = steady.ports};
        held_call = call;
        begin_open(&wire.ports, &wire.near);
        pass_step(&steady, &wire.near.opens, call < MODEL_CONNECT_QP);
        answer(&wire.ports, &wire.near, &wire.far);
        assert_int_equal(0, connect_ep(&wire.near, &wire.far, true));
        pass_step(&steady, &wire.near.ups, MODEL_CONNECT_QP == call);
        check_datagrams(&wire);
        begin_close(&wire.near);
        pass_step(&steady, &wire.near.closes, call > MODEL_CONNECT_QP);
        assert_int_equal(0, calls_by_user);
        close_ep(&wire.far);
        calls_by_user = 0;
    }
    finish(&steady.ports);
}

static void open__waits_for_a_place_that_is_being_freed(void **state)
{
    (void) state;
    wire_t old = {.ports = start_routed(1)};
    wire_t new = {.ports = old.ports};
    join(&old.ports, &old.near, &old.far);
    held_call = MODEL_DESTROY_QP;
    begin_close(&old.near);
    begin_open(&new.ports, &new.near);
    AWAIT(0 == polled(new.near.rc, &new.near.opens) && 1 == holding);
    held_call = NO_CALL;
    AWAIT(1 == polled(new.near.rc, &new.near.opens));
    assert_int_equal(1, old.near.closes);
    answer(&new.ports, &new.near, &new.far);
    assert_int_equal(0, connect_ep(&new.near, &new.far, true));
    AWAIT(1 == polled(new.near.rc, &new.near.ups));
    check_datagrams(&new);
    finish(&new.ports);
}

/* The model fails the case if anything is left behind. */
static void close__comes_while_an_ep_is_made_or_waits_to_be(void **state)
{
    (void) state;
    for (int way = 0; way < 4; way++) {
        pair_t ports = start(2);
        ep_t first;
        ep_t second;
        held_call = MODEL_CREATE_QP;
        begin_open(&ports, &first);
        begin_open(&ports, &second);
        AWAIT(1 == holding);
        model.rc_error = 0 == way % 2 ? 0 : EIO;
        close_ep(&second);
        begin_close(&first);
        if (way >= 2) {
            first.rc->ops->forget(first.rc, &first.route);
        }
        held_call = NO_CALL;
        AWAIT(way >= 2 || 1 == polled(first.rc, &first.closes));
        assert_int_equal(0, first.opens + first.breaks);
        finish(&ports);
        model_check_nothing_is_left();
        model_reset();
    }
}

static void open__tells_of_a_late_failure(void **state)
{
    (void) state;
    pair_t ports = start(1);
    ep_t ep;
    held_call = MODEL_CREATE_QP;
    begin_open(&ports, &ep);
    AWAIT(1 == holding);
    model.rc_error = EIO;
    held_call = NO_CALL;
    AWAIT(1 == polled(ep.rc, &ep.breaks));
    close_ep(&ep);
    finish(&ports);
}

static void forget__leaves_no_transfer_under_way(void **state)
{
    (void) state;
    wire_t wire = {.ports = start_routed(1)};
    join(&wire.ports, &wire.near, &wire.far);
    model.before = NULL;
    pinned_t local = pin_memory(wire.near.rc, 100, RDMUD_ACCESS_LOCAL_WRITE, 1);
    pinned_t remote = pin_memory(wire.far.rc, 100, RDMUD_ACCESS_REMOTE_READ, 2);
    model.stalled = true;
    assert_true(start_transfer(&wire.near, &local, &remote, 0, 100, false));
    wire.near.rc->ops->forget(wire.near.rc, &wire.near.route);
    assert_int_equal(0, rdmud_rc_port_of(&wire.near.rc->link)->ep_count);
    model.stalled = false;
    poll_nothing(&wire.far.rc->link);
    assert_int_equal(1, local.bytes[0]);
    unpin_memory(&local);
    unpin_memory(&remote);
    finish(&wire.ports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(route_to__lets_other_traffic_pass),
        MODEL_TEST(route_to__gives_a_failure_and_tries_again),
        MODEL_TEST(route_back__takes_nothing_until_it_is_resolved),
        MODEL_TEST(route_back__loses_what_it_is_given_while_it_fails),
        MODEL_TEST(tend__drops_a_handle_that_was_begun_before_the_gid_moved),
        MODEL_TEST(connection__lets_other_traffic_pass_at_every_step),
        MODEL_TEST(open__waits_for_a_place_that_is_being_freed),
        MODEL_TEST(close__comes_while_an_ep_is_made_or_waits_to_be),
        MODEL_TEST(open__tells_of_a_late_failure),
        MODEL_TEST(forget__leaves_no_transfer_under_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
