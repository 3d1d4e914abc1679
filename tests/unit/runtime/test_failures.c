/* The wait for transfers to a failed rank. The engines are made here: each holds some transfers,
 * and a round of progress ends one of them and takes a second. */
#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/bounce.h"
#include "common_rdmud/runtime/failures.h"
#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/transport.h"
#include "core/state.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    CONTEXTS = 2,
    PATIENCE = 10, /* seconds */
    VICTIM = 7,
};

rdmud_params_t rdmud_params = {.silence_warning = PATIENCE};
rdmud_transport_t rdmud_transport;
opal_process_info_t opal_process_info;

static rdmud_engine_t engines[CONTEXTS];
static bool is_abandoned[CONTEXTS];
static int transfers[CONTEXTS];
static time_t seconds;
static int warnings;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void) clock;
    *time = (struct timespec){.tv_sec = seconds};
    return 0;
}

void rdmud_engine_abandon(rdmud_engine_t *engine, rdmud_name_t name, rdmud_time_t now)
{
    (void) now;
    is_abandoned[engine - engines] = VICTIM == name;
}

void rdmud_bounces_await(rdmud_name_t name)
{
    (void) name;
}

bool rdmud_engine_has_link_transfers(const rdmud_engine_t *engine, rdmud_name_t name)
{
    return VICTIM == name && 0 != transfers[engine - engines];
}

int rdmud_progress_without_delivery(rdmud_context_t *context)
{
    transfers[context - rdmud_transport.contexts]--;
    seconds++;
    return 1;
}

void rdmud_help(const char *topic, ...)
{
    assert_string_equal("transfers-to-failed-rank", topic);
    warnings++;
}

static void abandon_with(int first_transfers, int second_transfers)
{
    rdmud_transport.context_count = CONTEXTS;
    for (int i = 0; i < CONTEXTS; i++) {
        rdmud_transport.contexts[i].engine = &engines[i];
        is_abandoned[i] = false;
        transfers[i] = 0 == i ? first_transfers : second_transfers;
    }
    warnings = 0;
    rdmud_failures_abandon(VICTIM);
    for (int i = 0; i < CONTEXTS; i++) {
        assert_true(is_abandoned[i]);
        assert_int_equal(0, transfers[i]);
    }
}

static void abandon__outlasts_the_transfers_of_every_context(void **state)
{
    (void) state;
    abandon_with(0, 0);
    abandon_with(3, 1);
    abandon_with(0, PATIENCE - 1);
    assert_int_equal(0, warnings);
}

static void abandon__warns_once_of_a_long_wait(void **state)
{
    (void) state;
    abandon_with(3 * PATIENCE, 0);
    assert_int_equal(1, warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(abandon__outlasts_the_transfers_of_every_context),
        cmocka_unit_test(abandon__warns_once_of_a_long_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
