/* The model under cmocka. */
#include "tests/link/support.h"
#include "tests/link/model/verbs.h"

#include <stdlib.h>

void model_rule_broken(model_rule_t rule, const char *condition)
{
    fail_msg("a rule of verbs was broken: %s (%s)", model_rule_text(rule), condition);
    abort();
}

int model_set_up(void **state)
{
    (void) state;
    model_reset();
    return 0;
}

int model_tear_down(void **state)
{
    (void) state;
    model_check_nothing_is_left();
    return 0;
}
