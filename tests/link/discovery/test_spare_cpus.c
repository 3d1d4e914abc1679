/* The choice of a spare core or hardware thread, on a synthetic host. It has two packages of four
 * cores. As Linux numbers them, core N has the hardware threads N and N + 8. */
#include "link/discovery/spare_cpus.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#define HWTHREAD(n) (1U << (n))
#define CORE(n) (HWTHREAD(n) | HWTHREAD((n) + 8))
#define PACKAGE(n) (0x0f0fU << 4 * (n))
#define NONE 0U

enum {
    HWTHREADS = 16
};

/* Each row is a rank's mask, and the spare that it must get. */
static void expect_spares(rdmud_spare_kind_t kind, const unsigned rows[][2], int count)
{
    rdmud_cpus_t ranks[HWTHREADS] = {0};
    for (int i = 0; i < count * HWTHREADS; i++) {
        if (0 != (rows[i / HWTHREADS][0] & HWTHREAD(i % HWTHREADS))) {
            CPU_SET(i % HWTHREADS, ranks[i / HWTHREADS].sets);
        }
    }
    for (int self = 0; self < count; self++) {
        rdmud_cpus_t chosen = {0};
        assert_int_equal(NONE == rows[self][1] ? ENOSPC : 0,
                         rdmud_spare_cpus_choose(kind, ranks, count, self, &chosen));
        unsigned mask = 0;
        for (int i = 0; i < HWTHREADS; i++) {
            mask |= CPU_ISSET(i, chosen.sets) ? HWTHREAD(i) : 0;
        }
        assert_int_equal(rows[self][1], mask);
    }
}

#define EXPECT(kind, ...)                                                \
    do {                                                                 \
        static const unsigned rows[][2] = {__VA_ARGS__};                 \
        expect_spares(kind, rows, (int) (sizeof(rows) / sizeof(*rows))); \
    } while (0)

static void core__is_in_the_package_of_its_rank(void **state)
{
    (void) state;
    EXPECT(RDMUD_SPARE_CORE, {CORE(4), CORE(6)}, {CORE(0), CORE(2)}, {CORE(5), CORE(7)},
           {CORE(1), CORE(3)});
}

static void core__is_in_another_package_if_need_be(void **state)
{
    (void) state;
    EXPECT(RDMUD_SPARE_CORE, {PACKAGE(0), CORE(4)}, {PACKAGE(0), CORE(5)});
}

static void core__is_not_spare_if_a_rank_has_part_of_it(void **state)
{
    (void) state;
    EXPECT(RDMUD_SPARE_CORE, {HWTHREAD(0), CORE(2)}, {HWTHREAD(9), CORE(3)});
}

static void core__is_shared_evenly_when_there_are_too_few(void **state)
{
    (void) state;
    EXPECT(RDMUD_SPARE_CORE, {CORE(0), CORE(3)}, {CORE(4), CORE(7)}, {CORE(1), CORE(3)},
           {CORE(5), CORE(7)}, {CORE(2), CORE(3)}, {CORE(6), CORE(7)});
}

static void core__is_missing_on_a_full_host(void **state)
{
    (void) state;
    EXPECT(RDMUD_SPARE_CORE, {PACKAGE(0), NONE}, {PACKAGE(1), NONE});
    EXPECT(RDMUD_SPARE_CORE, {CORE(0), NONE}, {PACKAGE(0) | PACKAGE(1), NONE});
}

static void hwthread__is_the_sibling(void **state)
{
    (void) state;
    EXPECT(RDMUD_SPARE_HWTHREAD, {CORE(2), HWTHREAD(10)}, {HWTHREAD(5), HWTHREAD(13)},
           {HWTHREAD(11), HWTHREAD(3)});
}

static void hwthread__is_in_another_core_if_a_rank_has_the_sibling(void **state)
{
    (void) state;
    EXPECT(RDMUD_SPARE_HWTHREAD, {HWTHREAD(4), HWTHREAD(5)}, {HWTHREAD(12), HWTHREAD(13)});
}

static void hwthread__is_missing_without_smt_on_a_full_host(void **state)
{
    (void) state;
    setenv("HWLOC_SYNTHETIC", "core:2 pu:1", 1);
    EXPECT(RDMUD_SPARE_HWTHREAD, {HWTHREAD(0), NONE}, {HWTHREAD(1), NONE});
}

static int set_up(void **state)
{
    (void) state;
    return setenv("HWLOC_SYNTHETIC",
                  "package:2 core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)", 1);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(core__is_in_the_package_of_its_rank),
        TEST(core__is_in_another_package_if_need_be),
        TEST(core__is_not_spare_if_a_rank_has_part_of_it),
        TEST(core__is_shared_evenly_when_there_are_too_few),
        TEST(core__is_missing_on_a_full_host),
        TEST(hwthread__is_the_sibling),
        TEST(hwthread__is_in_another_core_if_a_rank_has_the_sibling),
        TEST(hwthread__is_missing_without_smt_on_a_full_host),
    };
    return cmocka_run_group_tests_name("spare_cpus", tests, NULL, NULL);
}
