/* Whether the later messages of a burst are held back to share packets. That is a bet that the user
 * calls again at once, and the engine makes it only while it has been winning.
 *
 * The engine keeps a balance of what holding would gain, whether it holds or not. Each message that
 * could share a packet adds the measured time of a send. The time until the user's next call is
 * taken off twice, since the receiver waits and the sender is interrupted. Holding begins when the
 * balance is full, and ends when it is empty; two long absences in a row empty it.
 *
 * The balance belongs to the engine, because it describes the program and not a peer. */
#ifndef RDMUD_PACKING_H
#define RDMUD_PACKING_H

#include "core/send/burst.h"

/* Counts a message towards its flow's burst, and returns whether it may be held. `is_worth_holding`
 * says that a message of its kind gains by waiting for others. */
bool rdmud_packing_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow, bool is_worth_holding,
                               rdmud_time_t now);

/* Leaves the queued message for the next flush. If messages to any peer have waited for half of
 * RDMUD_LONGEST_HOLD, all are sent now instead. */
void rdmud_packing_hold(rdmud_engine_t *engine, rdmud_time_t now);

/* Ends the bet, at the start of a flush. */
void rdmud_packing_settle(rdmud_engine_t *engine, rdmud_time_t now);

/* Returns when the oldest message that may still be held was accepted, or RDMUD_NEVER. */
static inline rdmud_time_t rdmud_packing_held_since(const rdmud_engine_t *engine)
{
    return engine->packing.is_holding ? engine->packing.held_since : RDMUD_NEVER;
}

/* The engine reads no clock, so its user times the sends. If this is true after rdmud_send_commit
 * or rdmud_rma_start, the user passes a fresh time to rdmud_packing_note_return. */
static inline bool rdmud_packing_awaits_return(const rdmud_engine_t *engine)
{
    return engine->packing.awaits_return;
}

void rdmud_packing_note_return(rdmud_engine_t *engine, rdmud_time_t now);

#endif
