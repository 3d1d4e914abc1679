/* The core's data structures and arithmetic, each alone. */
#include "core/send/span.h"
#include "core/util/pool.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"
#include "tests/sim/random.h"

static void timers__always_yield_the_earliest(void)
{
    enum {
        COUNT = 100
    };
    sim_random_t random = {sim_seed()};
    rdmud_timers_t timers = {0};
    rdmud_timer_t all[COUNT];
    rdmud_time_t model[COUNT] = {0}; /* 0: not in the heap */
    for (int step = 0; step < 5000; step++) {
        size_t i = sim_random(&random) % COUNT;
        rdmud_time_t due = sim_chance(&random, 0.1) ? RDMUD_NEVER : sim_between(&random, 1, 300);
        if (0 == model[i]) {
            assert_true(rdmud_timers_add(&timers, &all[i], due));
        } else if (sim_chance(&random, 0.6)) {
            rdmud_timers_move(&timers, &all[i], due);
        } else {
            rdmud_timers_remove(&timers, &all[i]);
            due = 0;
        }
        model[i] = due;
        rdmud_time_t earliest = RDMUD_NEVER;
        for (i = 0; i < COUNT; i++) {
            earliest = 0 == model[i] ? earliest : RDMUD_MIN(earliest, model[i]);
        }
        assert_int_equal(earliest, rdmud_timers_next_due(&timers));
    }
    rdmud_timers_destroy(&timers);
}

static void check_peer_table(bool may_grow)
{
    enum {
        COUNT = 1000
    };
    rdmud_peer_table_t table;
    assert_true(rdmud_peer_table_init(&table));
    rdmud_peer_t *peers[COUNT];
    for (uint64_t i = 0; i < COUNT; i++) {
        /* The peer is the first request, and a larger table the second. */
        sim_heap.fail_from = sim_heap.requests + 2;
        sim_heap.fail_count = may_grow ? 0 : 1;
        peers[i] = rdmud_peer_table_add(&table, i % 4 << 32 | i / 4);
        assert_non_null(peers[i]);
    }
    for (uint64_t i = 0; i < COUNT; i++) {
        assert_ptr_equal(peers[i], rdmud_peer_table_find(&table, i % 4 << 32 | i / 4));
        assert_null(rdmud_peer_table_find(&table, UINT64_C(4) << 32 | i));
    }
    for (rdmud_peer_t *peer = NULL; NULL != (peer = rdmud_peer_table_next(&table, peer));) {
        peer->key++;
    }
    for (uint64_t i = 0; i < COUNT; i++) {
        assert_int_equal(1, peers[i]->key);
    }
    assert_int_equal(may_grow, 1U << table.bits >= COUNT);
    rdmud_peer_table_destroy(&table);
}

static void peer_table__finds_and_visits_each_peer(void)
{
    check_peer_table(true);
}

static void peer_table__works_without_memory_to_grow(void)
{
    check_peer_table(false);
}

static void pool_block_size__is_the_next_power_of_two(void)
{
    assert_int_equal(RDMUD_POOL_SMALLEST, rdmud_pool_block_size(1));
    for (size_t size = RDMUD_POOL_SMALLEST; size <= RDMUD_MAX_MESSAGE; size *= 2) {
        assert_int_equal(size, rdmud_pool_block_size(size));
        assert_int_equal(2 * size, rdmud_pool_block_size(size + 1));
    }
}

/* Not through rdmud_pool_init, which turns reuse off under ASan. */
static void pool__reuses_up_to_its_limit_and_follows_demand(void)
{
    rdmud_pool_t pool = {.room = 1024};
    void *blocks[10];
    for (size_t i = 0; i < SIM_COUNT(blocks); i++) {
        blocks[i] = rdmud_pool_get(&pool, 200);
    }
    for (size_t i = 0; i < SIM_COUNT(blocks); i++) {
        rdmud_pool_put(&pool, blocks[i], 200);
    }
    assert_int_equal(4, sim_heap.blocks);
    rdmud_pool_put(&pool, rdmud_pool_get(&pool, 256), 256);
    assert_int_equal(10, sim_heap.requests);

    for (int i = 0; i < 100; i++) {
        rdmud_pool_put(&pool, rdmud_pool_get(&pool, 512), 512);
    }
    assert_int_equal(12, sim_heap.requests);
    rdmud_pool_empty(&pool);
    assert_int_equal(1024, pool.room);
}

static void span_split__divides_numbers_and_bytes(void)
{
    static rdmud_engine_t engine;
    rdmud_span_t span = {.seq = UINT32_MAX, .offset = 7, .count = 5, .stride = 100};
    rdmud_flow_t flow = {.sent = {.spans = &span, .spans_end = &span.next}};
    assert_true(rdmud_span_split(&engine, &flow, &span, 5));
    sim_heap = (sim_heap_t){.fail_from = 1, .fail_count = 1};
    assert_false(rdmud_span_split(&engine, &flow, &span, 2));
    assert_int_equal(5, span.count);
    assert_null(span.next);

    assert_true(rdmud_span_split(&engine, &flow, &span, 2));
    assert_int_equal(2, span.count);
    assert_int_equal(3, span.next->count);
    assert_int_equal(1, span.next->seq);
    assert_int_equal(207, span.next->offset);
    assert_ptr_equal(&span.next->next, flow.sent.spans_end);
    rdmud_pool_put(&engine.pool, span.next, sizeof(span));
}

static void rtt__settles_and_shrugs_off_an_outlier(void)
{
    const rdmud_time_t slack = 100 * RDMUD_MICROSECOND;
    const rdmud_time_t trips[] = {3000, 20 * RDMUD_MILLISECOND, 30000};
    rdmud_rtt_t rtt = {0};
    assert_int_equal(RDMUD_UNMEASURED_RTT + slack, rdmud_rtt_timeout(&rtt, slack));
    for (size_t i = 0; i < SIM_COUNT(trips); i++) {
        for (int sample = 0; sample < 200; sample++) {
            rdmud_rtt_sample(&rtt, trips[i], slack);
        }
        assert_in_range(rdmud_rtt_timeout(&rtt, slack) - slack, trips[i] - 10, trips[i] + 10);
    }
    rdmud_rtt_sample(&rtt, 1000 * RDMUD_SECOND, slack);
    assert_in_range(rdmud_rtt_timeout(&rtt, slack), slack, 3 * slack);
}

static void wire__fields_hold_their_extremes(void)
{
    rdmud_fragment_t fragment = rdmud_fragment(RDMUD_MAX_MESSAGE - 1, RDMUD_MAX_MESSAGE, 0x8001);
    assert_int_equal(RDMUD_MAX_MESSAGE - 1, rdmud_fragment_offset(fragment));
    assert_int_equal(RDMUD_MAX_MESSAGE, rdmud_fragment_total(fragment));
    assert_int_equal(0x8001, rdmud_fragment_tag(fragment));
    assert_true(rdmud_seq_before(UINT32_MAX, 0));
    assert_true(rdmud_seq_before(INT32_MAX, INT32_MAX + 1U));
    assert_false(rdmud_seq_before(0, UINT32_MAX));
    assert_false(rdmud_seq_before(5, 5));
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(timers__always_yield_the_earliest, 5),
        SIM_TEST(peer_table__finds_and_visits_each_peer, 1),
        SIM_TEST(peer_table__works_without_memory_to_grow, 1),
        SIM_TEST(pool_block_size__is_the_next_power_of_two, 1),
        SIM_TEST(pool__reuses_up_to_its_limit_and_follows_demand, 1),
        SIM_TEST(span_split__divides_numbers_and_bytes, 1),
        SIM_TEST(rtt__settles_and_shrugs_off_an_outlier, 1),
        SIM_TEST(wire__fields_hold_their_extremes, 1),
    };
    return sim_run_tests("structures", tests, SIM_COUNT(tests));
}
