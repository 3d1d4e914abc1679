/* Seeds and failures. Whatever ends a seeded test early, a check, an assertion or a sanitizer,
 * its seed is printed.
 *
 *   RDMUD_SIM_SEED=N   run only seed N (with RDMUD_SIM_SEEDS: start there)
 *   RDMUD_SIM_SEEDS=N  run N seeds of every test
 *   RDMUD_SIM_TEST=P   run only the tests whose names match the pattern P */
#ifndef SIM_CHECK_H
#define SIM_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define SIM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define SIM_CHECK(condition, ...)                      \
    do {                                               \
        if (!(condition)) {                            \
            sim_fail(__FILE__, __LINE__, __VA_ARGS__); \
        }                                              \
    } while (0)

_Noreturn void sim_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

typedef struct sim_test {
    const char *name;
    void (*run)(void);
    uint64_t seeds; /* how many to run by default */
} sim_test_t;

#define SIM_TEST(function, seed_count)                              \
    {                                                               \
        .name = #function, .run = (function), .seeds = (seed_count) \
    }

/* Runs each test once per seed, as one cmocka case. Returns an exit status. */
int sim_run_tests(const char *group, const sim_test_t *tests, size_t count);

/* The seed of the test that is running. */
uint64_t sim_seed(void);

/* For a program that does not use sim_run_tests. */
void sim_set_seed(uint64_t seed);

/* Prints a line of measurements, for a test's first seed only. */
void sim_report(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
