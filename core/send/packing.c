#include "core/send/packing.h"

#include "core/send/transmit.h"

#define FULL_BALANCE (400 * RDMUD_MICROSECOND)
#define LEAST_SEND_TIME (RDMUD_MICROSECOND / 4)
#define LEAST_STAKE RDMUD_MICROSECOND

static rdmud_time_t send_time(const rdmud_packing_t *packing)
{
    return RDMUD_MAX(packing->send_time, LEAST_SEND_TIME);
}

static void gain(rdmud_packing_t *packing, rdmud_time_t time)
{
    packing->balance = RDMUD_MIN(packing->balance + time, FULL_BALANCE);
    packing->is_winning |= FULL_BALANCE == packing->balance;
}

static void lose(rdmud_packing_t *packing, rdmud_time_t time)
{
    packing->balance -= RDMUD_MIN(time, packing->balance);
    packing->is_winning &= 0 != packing->balance;
}

static void mark_departure(rdmud_engine_t *engine, rdmud_time_t now)
{
    engine->packing.left_at = now;
    engine->packing.packets_then = engine->counters.sent_packets;
}

/* The time of other sends is no absence, and an absence no longer than a send is free. */
static void charge_absence(rdmud_engine_t *engine, rdmud_time_t now)
{
    rdmud_packing_t *packing = &engine->packing;
    uint64_t packets = engine->counters.sent_packets - packing->packets_then;
    rdmud_time_t due = packing->left_at + packets * send_time(packing);
    if (RDMUD_LIKELY(now <= due + send_time(packing))) {
        return;
    }
    lose(packing, 2 * RDMUD_MIN(now - due, RDMUD_LONGEST_HOLD));
    /* A held message cannot be timed, so too high a figure would otherwise last for ever. */
    packing->must_time |= now - due > RDMUD_LONGEST_HOLD / 2;
}

/* Whether the user has been away since the burst was last seen. Its first sends took time too. */
static bool has_paused(const rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_time_t now)
{
    return flow->burst.flushes == engine->flushes
           && now - flow->burst.seen_at
                  > RDMUD_LONGEST_HOLD + RDMUD_UNPACKED_MESSAGES * send_time(&engine->packing);
}

/* The send is timed, because sends that are slower than we know look like pauses. */
static void begin_after_pause(rdmud_engine_t *engine, rdmud_flow_t *flow, bool is_worth_timing,
                              rdmud_time_t now)
{
    rdmud_burst_begin(engine, flow, now);
    if (is_worth_timing && !engine->packing.is_open) {
        mark_departure(engine, now);
        engine->packing.awaits_return = true;
    }
}

bool rdmud_packing_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow, bool is_worth_holding,
                               rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(has_paused(engine, flow, now))) {
        begin_after_pause(engine, flow, is_worth_holding, now);
    }
    uint32_t place = rdmud_burst_add_message(engine, flow, now);
    if (place < RDMUD_UNPACKED_MESSAGES || !is_worth_holding || !engine->config.pack_bursts) {
        return false;
    }
    rdmud_packing_t *packing = &engine->packing;
    if (RDMUD_LIKELY(packing->is_open)) {
        charge_absence(engine, now);
    } else {
        packing->is_open = true;
        lose(packing, RDMUD_MAX(packing->send_time, LEAST_STAKE)); /* the user sets an alarm */
    }
    if (place > RDMUD_UNPACKED_MESSAGES) {
        gain(packing, send_time(packing));
    }
    mark_departure(engine, now);
    rdmud_flow_make_ready(engine, flow); /* even if nothing is held, a flush must end the bet */
    packing->awaits_return = !packing->is_winning || packing->must_time;
    return !packing->awaits_return;
}

void rdmud_packing_hold(rdmud_engine_t *engine, rdmud_time_t now)
{
    rdmud_packing_t *packing = &engine->packing;
    if (!packing->is_holding) {
        packing->is_holding = true;
        packing->held_since = now;
    } else if (RDMUD_UNLIKELY(now - packing->held_since > RDMUD_LONGEST_HOLD / 2)) {
        packing->is_holding = false;
        for (rdmud_flow_t *flow = engine->ready.head; NULL != flow; flow = flow->next) {
            if (rdmud_flow_has_unsent(flow)) {
                rdmud_transmit(engine, flow, now);
            }
        }
    }
}

void rdmud_packing_settle(rdmud_engine_t *engine, rdmud_time_t now)
{
    rdmud_packing_t *packing = &engine->packing;
    if (packing->is_open) {
        charge_absence(engine, now);
        packing->is_open = packing->is_holding = packing->awaits_return = false;
    }
}

/* The figure falls at once and rises slowly, since a send that was interrupted says nothing. */
void rdmud_packing_note_return(rdmud_engine_t *engine, rdmud_time_t now)
{
    rdmud_packing_t *packing = &engine->packing;
    packing->send_time = RDMUD_MIN(now - packing->left_at, send_time(packing) * 5 / 4);
    packing->awaits_return = packing->must_time = false;
    mark_departure(engine, now);
}
