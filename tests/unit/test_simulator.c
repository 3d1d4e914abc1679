/* The simulated links themselves, without an engine. The other tests prove little unless these
 * take the liberties that they claim. */
#include "tests/unit/scenario.h"

enum {
    WINDOW = 4
};

typedef struct side {
    sim_link_t link;
    sim_rc_t rc;
    rdmud_route_t datagrams;
    rdmud_route_t connection;
    rdmud_rc_token_t token;
    uint32_t wakes;
} side_t;

typedef struct pair {
    sim_world_t *world;
    side_t near;
    side_t far;
    char memory[4];
    rdmud_pin_t pin;
} pair_t;

static pair_t pair;

static void count_wake(sim_link_t *link)
{
    RDMUD_CONTAINER_OF(link, side_t, link)->wakes++;
}

static void settle(void)
{
    sim_world_settle(pair.world, SECOND);
}

static void await_event(side_t *side, rdmud_rc_event_kind_t kind)
{
    rdmud_rc_t *rc = &side->rc.base;
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
    rdmud_rc_event_t event;
    settle();
    assert_int_equal(0, rc->link.ops->poll(&rc->link, arrivals));
    assert_true(rc->ops->next_event(rc, &event));
    assert_int_equal(kind, event.kind);
}

static void open_side(side_t *side)
{
    sim_node_config_t config = sim_default_node();
    config.link.can_pin = true;
    config.rc.window = WINDOW;
    sim_link_open(&side->link, &pair.world->network, &config.link, count_wake);
    sim_rc_attach(&side->rc, &side->link, &config.rc, 1);
    rdmud_rc_t *rc = &side->rc.base;
    assert_int_equal(0, rc->ops->open(rc, side, &side->connection, &side->token));
}

static void join(side_t *side, const side_t *other)
{
    rdmud_link_t *link = &side->link.base;
    assert_int_equal(0, link->ops->route_to(link, &other->link.base.address, &side->datagrams));
    assert_int_equal(
        0, link->rc->ops->connect(link->rc, &side->connection, &other->token, side < other));
}

static void open_pair(void)
{
    pair = (pair_t){.world = sim_world_create(NULL), .memory = "old"};
    open_side(&pair.near);
    open_side(&pair.far);
    join(&pair.near, &pair.far);
    join(&pair.far, &pair.near);
    await_event(&pair.near, RDMUD_RC_UP);
    await_event(&pair.far, RDMUD_RC_UP);
    rdmud_link_t *link = &pair.near.link.base;
    assert_int_equal(0, link->ops->pin(link, pair.memory, sizeof(pair.memory), 0, &pair.pin));
}

static void unpin(void)
{
    pair.near.link.base.ops->unpin(&pair.near.link.base, &pair.pin);
    pair.pin.region = NULL;
}

static void close_side(side_t *side)
{
    side->rc.base.ops->forget(&side->rc.base, &side->connection);
    side->link.base.ops->close(&side->link.base);
}

static void close_pair(void)
{
    if (NULL != pair.pin.region) {
        unpin();
    }
    close_side(&pair.near);
    close_side(&pair.far);
    sim_rc_destroy(&pair.near.rc);
    sim_rc_destroy(&pair.far.rc);
    sim_world_destroy(pair.world);
}

static rdmud_link_t *link_of(side_t *side, bool is_connection)
{
    return is_connection ? &side->rc.base.link : &side->link.base;
}

/* Sends a letter that is copied, and then the pinned memory. */
static bool send_letter(bool is_connection, char letter)
{
    rdmud_link_t *link = link_of(&pair.near, is_connection);
    rdmud_datagram_t datagram = {.length = 1 + sizeof(pair.memory),
                                 .piece_count = 2,
                                 .is_pinned = true,
                                 .local_key = pair.pin.local_key,
                                 .pieces = {{&letter, 1}, {pair.memory, sizeof(pair.memory)}}};
    const rdmud_route_t *route = is_connection ? &pair.near.connection : &pair.near.datagrams;
    return 1 == link->ops->send(link, route, &datagram, 1);
}

/* What has arrived, each followed by a space. */
static const char *receive_letters(bool is_connection)
{
    static char text[64];
    rdmud_link_t *link = link_of(&pair.far, is_connection);
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
    int count = link->ops->poll(link, arrivals);
    char *end = text;
    for (int i = 0; i < count; i++) {
        end = stpcpy(stpcpy(end, (const char *) arrivals[i]->data), " ");
        link->ops->release(link, arrivals[i]);
    }
    *end = '\0';
    return text;
}

static void pinned_piece__is_read_late(void)
{
    for (int is_connection = 0; is_connection < 2; is_connection++) {
        open_pair();
        assert_true(send_letter(is_connection, 'a'));
        strcpy(pair.memory, "new");
        settle();
        assert_string_equal("anew ", receive_letters(is_connection));
        close_pair();
    }
}

static void unpinned_memory__loses_the_datagram_or_the_connection(void)
{
    open_pair();
    assert_true(send_letter(false, 'a') && send_letter(true, 'b'));
    unpin();
    await_event(&pair.near, RDMUD_RC_BROKEN);
    assert_string_equal("", receive_letters(false));
    assert_string_equal("", receive_letters(true));
    close_pair();
}

static void stall__delays_a_connection_and_keeps_its_order(void)
{
    open_pair();
    assert_true(send_letter(true, 'a'));
    sim_rc_stall(&pair.far.rc, 300 * MS);
    sim_world_run(pair.world, 300 * MS - ONE_WAY / 2);
    assert_true(send_letter(true, 'b'));
    assert_string_equal("", receive_letters(true));
    settle();
    assert_string_equal("aold bold ", receive_letters(true));

    pair.near.rc.config.stalling = 1;
    assert_true(send_letter(true, 'c') && send_letter(true, 'd') && send_letter(true, 'e'));
    sim_world_settle(pair.world, PATIENCE);
    assert_string_equal("cold dold eold ", receive_letters(true));
    assert_int_equal(0, pair.near.rc.breaks);
    close_pair();
}

static void full_connection__wakes_its_sender_when_it_has_room(void)
{
    open_pair();
    for (int i = 0; i < WINDOW; i++) {
        assert_true(send_letter(true, 'a'));
    }
    assert_false(send_letter(true, 'b'));
    pair.near.wakes = 0;
    settle();
    (void) receive_letters(true);
    assert_int_equal(1, pair.near.wakes);
    assert_true(send_letter(true, 'b'));
    close_pair();
}

static void ignore(sim_alarm_t *alarm)
{
    (void) alarm;
}

/* Two requests among three adapters. */
typedef struct burst {
    sim_world_t *world;
    rdmud_time_t start;
    sim_adapter_t *ports[3];
    sim_fifo_t fifos[2];
    sim_alarm_t alarms[2];
} burst_t;

static void begin_burst(burst_t *burst, uint16_t mtu)
{
    *burst =
        (burst_t){.world = sim_world_create(NULL), .alarms = {{.ring = ignore}, {.ring = ignore}}};
    burst->start = burst->world->clock.now;
    for (size_t i = 0; i < SIM_COUNT(burst->ports); i++) {
        burst->ports[i] = sim_world_add_adapter(burst->world, mtu).link.adapter;
    }
}

/* Every request goes to the last port. */
static void post(burst_t *burst, int request, int port, int fifo, uint32_t length,
                 uint32_t *receives)
{
    sim_adapter_post(
        burst->ports[port], &burst->fifos[fifo],
        (sim_request_t){burst->ports[2], length, 0, receives, &burst->alarms[request]});
}

/* Both requests must arrive at these times after the start, within a hundredth. */
static void end_burst(burst_t *burst, rdmud_time_t first, rdmud_time_t second)
{
    sim_world_settle(burst->world, SECOND);
    assert_in_range(burst->alarms[0].time - burst->start, first - first / 100, first + first / 100);
    assert_in_range(burst->alarms[1].time - burst->start, second - second / 100,
                    second + second / 100);
    sim_world_destroy(burst->world);
}

/* A MiB takes 45,302 ns at MTU 1024, and 42,783 ns at MTU 4096. */
static void adapter__keeps_the_order_of_a_qp_and_shares_the_port(void)
{
    burst_t burst;
    begin_burst(&burst, 1024);
    post(&burst, 0, 0, 0, 1 << 20, NULL);
    post(&burst, 1, 0, 0, 8, NULL);
    end_burst(&burst, US + 45302, US + 45302);

    begin_burst(&burst, 4096);
    post(&burst, 0, 0, 0, 1 << 20, NULL);
    post(&burst, 1, 0, 1, 8, NULL);
    end_burst(&burst, US + 42783, US + 170);
}

static void adapter__pauses_the_senders_of_a_full_port(void)
{
    burst_t burst;
    begin_burst(&burst, 4096);
    post(&burst, 0, 0, 0, 8 << 20, NULL);
    post(&burst, 1, 1, 1, 8 << 20, NULL);
    sim_adapter_pause(burst.ports[0], 100 * US);
    sim_adapter_pause(burst.ports[1], 100 * US);
    sim_world_run(burst.world, 200 * US);
    assert_true(0 != burst.ports[0]->pauses && 0 != burst.ports[1]->pauses);
    end_burst(&burst, 101 * US + 16 * 42783, 101 * US + 16 * 42783);
}

static void adapter__holds_up_only_the_qp_that_meets_an_rnr_nak(void)
{
    burst_t burst;
    uint32_t receives = 0;
    begin_burst(&burst, 4096);
    post(&burst, 0, 0, 0, 8, &receives);
    post(&burst, 1, 0, 1, 8, NULL);
    sim_world_run(burst.world, 200 * US);
    receives = 1;
    end_burst(&burst, 2 * 162 * US + US, US + 7);
    assert_int_equal(0, receives);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(pinned_piece__is_read_late, 20),
        SIM_TEST(unpinned_memory__loses_the_datagram_or_the_connection, 20),
        SIM_TEST(stall__delays_a_connection_and_keeps_its_order, 50),
        SIM_TEST(full_connection__wakes_its_sender_when_it_has_room, 1),
        SIM_TEST(adapter__keeps_the_order_of_a_qp_and_shares_the_port, 1),
        SIM_TEST(adapter__pauses_the_senders_of_a_full_port, 1),
        SIM_TEST(adapter__holds_up_only_the_qp_that_meets_an_rnr_nak, 1),
    };
    return sim_run_tests("simulator", tests, SIM_COUNT(tests));
}
