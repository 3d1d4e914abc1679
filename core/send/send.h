/* Accepting messages from the engine's user, and deciding whether each leaves at once or waits to
 * share a packet. */
#ifndef RDMUD_SEND_H
#define RDMUD_SEND_H

#include "core/send/send_queue.h"

/* Queues and transmits a packet from rdmud_send_new_packet. The result is that of
 * rdmud_send_commit. */
bool rdmud_send_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *copy,
                       rdmud_time_t now);

#endif
