/* Tag matching, against a plain list, and the work that it does. */
#include "mtl_rdmud/match.h"
#include "mtl_rdmud/table.h"

#include "tests/sim/check.h"
#include "tests/sim/heap.h"
#include "tests/sim/random.h"

#include <inttypes.h>
#include <string.h>

enum {
    CAPACITY = 1500,
    MANY = 100000,
    STEPS_PER_OPERATION = 10, /* on average, building and resizing included */
};

typedef struct item {
    rdmud_envelope_t envelope;
    rdmud_posted_t receive;
    rdmud_unexpected_t message;
} item_t;

typedef struct model_list {
    item_t *items[CAPACITY];
    size_t count;
} model_list_t;

typedef struct trial {
    sim_random_t random;
    rdmud_matcher_t matcher;
    model_list_t posted;
    model_list_t unexpected;
    uint64_t contexts, sources, tags, tag_stride;
    double wild_sources, wild_tags;
} trial_t;

static bool model_matches(rdmud_envelope_t pattern, rdmud_envelope_t envelope)
{
    if (pattern.cid != envelope.cid) {
        return false;
    }
    if (-1 != pattern.source && pattern.source != envelope.source) {
        return false;
    }
    return -1 == pattern.tag ? envelope.tag >= 0 : pattern.tag == envelope.tag;
}

static item_t *model_add(model_list_t *list, rdmud_envelope_t envelope)
{
    item_t *item = memset(sim_allocate(sizeof(*item)), 0xa5, sizeof(*item));
    item->envelope = envelope;
    return list->items[list->count++] = item;
}

static void model_remove(model_list_t *list, size_t at)
{
    sim_scrap(list->items[at], sizeof(item_t));
    memmove(&list->items[at], &list->items[at + 1], (--list->count - at) * sizeof(item_t *));
}

/* A tag of -1 is among these: no sender uses it, but a peer's header could hold it. */
static rdmud_envelope_t draw_envelope(trial_t *trial)
{
    sim_random_t *random = &trial->random;
    int32_t tag = (int32_t) (sim_between(random, 0, trial->tags) * trial->tag_stride);
    return (rdmud_envelope_t){.cid = (uint32_t) -sim_between(random, 0, trial->contexts),
                              .source = (int32_t) sim_between(random, 0, trial->sources),
                              .tag = sim_chance(random, 0.2) ? -1 - tag : tag};
}

static rdmud_envelope_t add_wildcards(trial_t *trial, rdmud_envelope_t pattern)
{
    pattern.source = sim_chance(&trial->random, trial->wild_sources) ? -1 : pattern.source;
    pattern.tag = sim_chance(&trial->random, trial->wild_tags) ? -1 : pattern.tag;
    return pattern;
}

/* Mostly one that some item of the list fits, or large key spaces would never match. */
static rdmud_envelope_t draw_near(trial_t *trial, const model_list_t *list)
{
    rdmud_envelope_t drawn = draw_envelope(trial);
    if (0 == list->count || sim_chance(&trial->random, 0.2)) {
        return drawn;
    }
    rdmud_envelope_t near = list->items[sim_between(&trial->random, 0, list->count - 1)]->envelope;
    near.source = -1 == near.source ? drawn.source : near.source;
    near.tag = -1 == near.tag ? drawn.tag : near.tag;
    return near;
}

static void expect_receive(trial_t *trial, const rdmud_posted_t *taken, size_t at)
{
    if (at == trial->posted.count) {
        assert_null(taken);
        return;
    }
    assert_ptr_equal(&trial->posted.items[at]->receive, taken);
    assert_false(rdmud_match_is_posted(taken));
    model_remove(&trial->posted, at);
}

static void expect_message(trial_t *trial, const rdmud_unexpected_t *found, size_t at, bool taken)
{
    if (at == trial->unexpected.count) {
        assert_null(found);
        return;
    }
    assert_ptr_equal(&trial->unexpected.items[at]->message, found);
    if (taken) {
        model_remove(&trial->unexpected, at);
    }
}

static void step_posted(trial_t *trial, bool add)
{
    model_list_t *list = &trial->posted;
    size_t at = 0;
    if (add) {
        item_t *item = model_add(list, add_wildcards(trial, draw_envelope(trial)));
        rdmud_match_add_posted(&trial->matcher, &item->receive, item->envelope);
    } else if (list->count > 0 && sim_chance(&trial->random, 0.2)) {
        at = sim_between(&trial->random, 0, list->count - 1);
        assert_true(rdmud_match_is_posted(&list->items[at]->receive));
        rdmud_match_remove_posted(&trial->matcher, &list->items[at]->receive);
        expect_receive(trial, &list->items[at]->receive, at);
    } else {
        rdmud_envelope_t envelope = draw_near(trial, list);
        while (at < list->count && !model_matches(list->items[at]->envelope, envelope)) {
            at++;
        }
        expect_receive(trial, rdmud_match_take_posted(&trial->matcher, envelope), at);
    }
}

static void step_unexpected(trial_t *trial, bool add)
{
    model_list_t *list = &trial->unexpected;
    if (add) {
        item_t *item = model_add(list, draw_envelope(trial));
        rdmud_match_add_unexpected(&trial->matcher, &item->message, item->envelope);
        return;
    }
    rdmud_envelope_t pattern = add_wildcards(trial, draw_near(trial, list));
    size_t at = 0;
    while (at < list->count && !model_matches(pattern, list->items[at]->envelope)) {
        at++;
    }
    if (sim_chance(&trial->random, 0.2)) {
        expect_message(trial, rdmud_match_find_unexpected(&trial->matcher, pattern), at, false);
    } else {
        expect_message(trial, rdmud_match_take_unexpected(&trial->matcher, pattern), at, true);
    }
}

/* Walks both lists towards a length, with or without searches on the way up. */
static void drift(trial_t *trial, size_t goal)
{
    double eagerness = sim_chance(&trial->random, 0.3) ? 1 : 0.8;
    for (size_t steps = 3 * (goal + trial->posted.count) + 20; steps > 0; steps--) {
        step_posted(trial, trial->posted.count < goal && sim_chance(&trial->random, eagerness));
        step_unexpected(trial,
                        trial->unexpected.count < goal && sim_chance(&trial->random, eagerness));
    }
}

static void run_trial(bool short_of_memory)
{
    static const double shares[] = {0, 0.02, 0.5, 1};
    trial_t trial = {.random = {sim_seed()}};
    sim_random_t *random = &trial.random;
    trial.contexts = sim_any_scale(random, 0, 8);
    trial.sources = sim_any_scale(random, 0, 500);
    trial.tags = sim_any_scale(random, 0, 4000);
    trial.tag_stride = UINT64_C(1) << sim_any_scale(random, 0, 19);

    for (int phase = 0; phase < 16; phase++) {
        trial.wild_sources = shares[sim_between(random, 0, 3)];
        trial.wild_tags = shares[sim_between(random, 0, 3)];
        if (short_of_memory) {
            sim_heap.fail_from = sim_heap.requests + sim_between(random, 1, 4);
            sim_heap.fail_count = sim_any_scale(random, 1, 5000);
        }
        drift(&trial, 8 == phase ? CAPACITY : sim_any_scale(random, 0, CAPACITY));
    }
    for (size_t left = trial.posted.count + trial.unexpected.count + 1; left > 0; left--) {
        expect_receive(&trial, rdmud_match_take_any_posted(&trial.matcher), 0);
        expect_message(&trial, rdmud_match_take_any_unexpected(&trial.matcher), 0, true);
    }
    assert_true(short_of_memory ? sim_heap.failures > 0 : sim_heap.requests > 0);
}

static void matcher__agrees_with_a_list(void)
{
    run_trial(false);
}

static void matcher__agrees_with_a_list_when_memory_fails(void)
{
    run_trial(true);
}

/* Item i has the envelope `step` times (i modulo `keys`), and is sought with wildcards `kind`. */
typedef struct workload {
    const char *name;
    rdmud_envelope_t step;
    uint32_t keys;
    unsigned kind;
} workload_t;

static rdmud_envelope_t envelope_of(const workload_t *workload, uint32_t i)
{
    int32_t key = (int32_t) (i % workload->keys);
    return (rdmud_envelope_t){workload->step.cid * key, workload->step.source * key,
                              workload->step.tag * key};
}

static rdmud_envelope_t pattern_of(const workload_t *workload, rdmud_envelope_t envelope)
{
    envelope.source = workload->kind & RDMUD_WILD_SOURCE ? RDMUD_ANY_SOURCE : envelope.source;
    envelope.tag = workload->kind & RDMUD_WILD_TAG ? RDMUD_ANY_TAG : envelope.tag;
    return envelope;
}

/* Adds `count` items to both lists, and takes them with their keys in the order given by a stride
 * that is prime to the number of keys. Returns the steps taken. */
static uint64_t fill_and_drain(const workload_t *workload, uint32_t count, uint64_t stride)
{
    rdmud_matcher_t matcher = {0};
    item_t *items = sim_allocate(count * sizeof(*items));
    uint32_t keys = RDMUD_MIN(workload->keys, count);
    for (uint32_t i = 0; i < count; i++) {
        rdmud_envelope_t envelope = envelope_of(workload, i);
        rdmud_match_add_posted(&matcher, &items[i].receive, pattern_of(workload, envelope));
        rdmud_match_add_unexpected(&matcher, &items[i].message, envelope);
    }
    for (uint32_t taken = 0; taken < count; taken++) {
        uint32_t repeats = count / keys;
        uint32_t i = (taken / repeats + 1) * stride % keys + taken % repeats * keys;
        rdmud_envelope_t envelope = envelope_of(workload, i);
        rdmud_envelope_t pattern = pattern_of(workload, envelope);
        assert_ptr_equal(&items[i].receive, rdmud_match_take_posted(&matcher, envelope));
        assert_ptr_equal(&items[i].message, rdmud_match_take_unexpected(&matcher, pattern));
        /* Memory follows the lists down. */
        assert_in_range(sim_heap.bytes, 0, 2048 + 1024 * (count - taken - 1));
    }
    assert_int_equal(0, sim_heap.blocks);
    sim_free(items);
    return matcher.steps;
}

static void matcher__does_bounded_work_at_any_length(void)
{
    static const workload_t workloads[] = {
        {"consecutive tags", {0, 0, 1}, MANY, 0},
        {"tags far apart", {0, 0, 1 << 14}, MANY, 0},
        {"negative tags", {0, 0, -2}, MANY, 0},
        {"contexts", {1, 0, 0}, MANY, 0},
        {"sources", {0, 1, 0}, MANY, 0},
        {"any source", {0, 7, 1}, MANY, RDMUD_WILD_SOURCE},
        {"any tag", {0, 1, 3}, MANY, RDMUD_WILD_TAG},
        {"any source and tag", {1 << 12, 1, 1}, MANY, RDMUD_WILD_SOURCE | RDMUD_WILD_TAG},
        {"many under each key", {0, 1, 64}, 100, 0},
    };
    double worst = 0;
    for (const workload_t *load = workloads; load < workloads + SIM_COUNT(workloads); load++) {
        for (uint32_t count = MANY / 100; count <= MANY; count *= 100) {
            uint64_t backwards = fill_and_drain(load, count, MANY - 1);
            uint64_t scattered = fill_and_drain(load, count, 38197);
            double steps = (double) RDMUD_MAX(backwards, scattered) / (4.0 * count);
            SIM_CHECK(steps <= STEPS_PER_OPERATION, "%s, %" PRIu32 " entries: %.1f steps each",
                      load->name, count, steps);
            worst = RDMUD_MAX(worst, steps);
        }
    }
    sim_report("at most %.1f steps per operation", worst);
}

static void matcher__allocates_nothing_while_short_or_in_order(void)
{
    static const workload_t tags = {"consecutive tags", {0, 0, 1}, MANY, 0};
    static const workload_t one_key = {"one key", {0, 0, 0}, 1, 0};
    fill_and_drain(&tags, RDMUD_MATCH_SHORT, RDMUD_MATCH_SHORT - 1);
    assert_int_equal(0, fill_and_drain(&one_key, MANY, 1));
    assert_int_equal(0, sim_heap.requests);
}

static void posted__can_be_marked_without_being_added(void)
{
    rdmud_posted_t receive;
    memset(&receive, 1, sizeof(receive));
    rdmud_match_mark_unposted(&receive);
    assert_false(rdmud_match_is_posted(&receive));
}

/* The keys are few, so that runs of slots form, wrap round the end and are closed up again. */
static void table__agrees_with_an_array(void)
{
    enum {
        KEYS = 100
    };
    bool is_there[KEYS] = {false};
    size_t count = 0;
    sim_random_t random = {sim_seed()};
    rdmud_table_t table = {0};
    for (int step = 0; step < 5000; step++) {
        unsigned key = (unsigned) sim_between(&random, 0, KEYS - 1);
        if (is_there[key]) {
            rdmud_table_remove(&table, (uint64_t) key * key * key);
        } else {
            assert_true(rdmud_table_add(&table, (uint64_t) key * key * key, &is_there[key]));
        }
        is_there[key] = !is_there[key];
        count += is_there[key] ? 1 : -1;
        assert_int_equal(count, table.count);
        for (uint64_t i = 0; i < KEYS; i++) {
            assert_ptr_equal(is_there[i] ? &is_there[i] : NULL,
                             rdmud_table_find(&table, i * i * i));
        }
    }
    rdmud_table_free(&table);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(matcher__agrees_with_a_list, 15),
        SIM_TEST(matcher__agrees_with_a_list_when_memory_fails, 15),
        SIM_TEST(matcher__does_bounded_work_at_any_length, 1),
        SIM_TEST(matcher__allocates_nothing_while_short_or_in_order, 1),
        SIM_TEST(posted__can_be_marked_without_being_added, 1),
        SIM_TEST(table__agrees_with_an_array, 3),
    };
    return sim_run_tests("match", tests, SIM_COUNT(tests));
}
