/* Serving a peer's put, get and atomic messages. Each is checked against the region table, and
 * answered. A function that returns RDMUD_NO_ROOM has done nothing, and may be called again. */
#ifndef RDMUD_TARGET_H
#define RDMUD_TARGET_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* Returns where a put's `length` bytes go, or NULL if the put is denied. */
uint8_t *rdmud_target_destination(rdmud_engine_t *engine, const rdmud_request_t *request,
                                  uint32_t length);

/* Answers a put whose data has been written, or denied. */
rdmud_verdict_t rdmud_target_confirm(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                     const rdmud_request_t *request, bool was_denied);

rdmud_verdict_t rdmud_target_read(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                  const rdmud_request_t *request);

rdmud_verdict_t rdmud_target_update(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                    const rdmud_atomic_request_t *atomic);

#endif
