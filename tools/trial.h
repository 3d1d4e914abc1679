/* The tests of a path, run from its sending end while the other serves. They fill in the path.
 * `timeout` is how many seconds of silence end one. */
#ifndef RDMUD_TOOLS_TRIAL_H
#define RDMUD_TOOLS_TRIAL_H

#include "tools/prober.h"

/* Finds out which paths answer. All at once, so that any number of dead ones cost one timeout. */
void rdmud_trial_greet_all(rdmud_prober_t *prober, double timeout);

/* Measures each path to `peer` that answered: largest packet, latency, bandwidth and loss. */
void rdmud_trial_measure(rdmud_prober_t *prober, int peer, double timeout);

#endif
