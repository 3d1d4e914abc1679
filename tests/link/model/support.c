/* The model under cmocka. */
#include "tests/link/support.h"
#include "tests/link/model/verbs.h"

#include <stdlib.h>

void model_rule_broken(model_rule_t rule, const char *condition)
{
    fail_msg("a rule of verbs was broken: %s (%s)", model_rule_text(rule), condition);
    abort();
}

void model_be_like_efa(void)
{
    model.transport = IBV_TRANSPORT_UNSPECIFIED;
    model.port.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
    model.port.lid = 0;
    model.max_inline = 32;
    model.signal_every_send = model.hides_source = true;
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
