/* Control messages go from engine to engine. They travel like the user's messages, in packets
 * marked RDMUD_FLAG_CONTROL, but whoever polls acts on them at once. */
#ifndef RDMUD_CONTROL_H
#define RDMUD_CONTROL_H

#include "core/engine.h"

/* Acts on the messages that have arrived, in order, as far as memory allows. */
void rdmud_control_run(rdmud_engine_t *engine, rdmud_time_t now);

#endif
