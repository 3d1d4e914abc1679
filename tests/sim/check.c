#include "tests/sim/check.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/sim/heap.h"

static uint64_t first_seed;
static uint64_t current_seed;
static char replay_hint[256]; /* empty between tests */

static void print_replay_hint(void)
{
    if (write(STDERR_FILENO, replay_hint, strlen(replay_hint)) >= 0) {
        replay_hint[0] = '\0';
    }
}

static void on_abort(int signal_number)
{
    (void) signal_number;
    print_replay_hint();
}

/* The sanitizers read these. Aborting sends their findings through on_abort. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

const char *__asan_default_options(void)
{
    return "abort_on_error=1:quarantine_size_mb=32:malloc_context_size=8";
}

const char *__ubsan_default_options(void)
{
    return "abort_on_error=1:print_stacktrace=1";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void sim_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

uint64_t sim_seed(void)
{
    return current_seed;
}

void sim_set_seed(uint64_t seed)
{
    current_seed = seed;
}

void sim_report(const char *format, ...)
{
    if (current_seed != first_seed) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    print_message("             ");
    vprint_message(format, arguments);
    print_message("\n");
    va_end(arguments);
}

static uint64_t number_from_environment(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    if (NULL == text) {
        return otherwise;
    }
    char *end = NULL;
    uint64_t number = strtoull(text, &end, 10);
    SIM_CHECK(0 != number && '\0' == *end, "%s must be a positive number, not '%s'", name, text);
    return number;
}

static void run_seeds(void **state)
{
    const sim_test_t *test = *state;
    uint64_t seeds = NULL == getenv("RDMUD_SIM_SEED") ? test->seeds : 1;
    seeds = number_from_environment("RDMUD_SIM_SEEDS", seeds);
    first_seed = number_from_environment("RDMUD_SIM_SEED", 1);

    for (current_seed = first_seed; current_seed - first_seed < seeds; current_seed++) {
        (void) snprintf(replay_hint, sizeof(replay_hint),
                        "To replay: RDMUD_SIM_TEST=%s RDMUD_SIM_SEED=%" PRIu64 "\n", test->name,
                        current_seed);
        sim_heap = (sim_heap_t){0};
        test->run();
        SIM_CHECK(0 == sim_heap.blocks, "%zu blocks leaked", sim_heap.blocks);
    }
    replay_hint[0] = '\0';
}

static int after_test(void **state)
{
    (void) state;
    print_replay_hint();
    return 0;
}

int sim_run_tests(const char *group, const sim_test_t *tests, size_t count)
{
    struct CMUnitTest *cases = sim_allocate(count * sizeof(*cases));
    for (size_t i = 0; i < count; i++) {
        cases[i] = (struct CMUnitTest){.name = tests[i].name,
                                       .test_func = run_seeds,
                                       .teardown_func = after_test,
                                       .initial_state = (void *) &tests[i]};
    }
    (void) signal(SIGABRT, on_abort);
    cmocka_set_test_filter(getenv("RDMUD_SIM_TEST"));
    int failures = _cmocka_run_group_tests(group, cases, count, NULL, NULL);
    sim_free(cases);
    return 0 == failures ? EXIT_SUCCESS : EXIT_FAILURE;
}
