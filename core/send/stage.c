#include "core/send/stage.h"

/* Whether the peer still lacks the span although it has answered since the memory was found
 * unreadable. Then either only the processor can read that memory, or the program is wrong, and
 * so it is read in the usual way. */
static bool is_still_missed(const rdmud_flow_t *flow, const rdmud_span_t *span)
{
    return 0 != span->unreadable_at && flow->recovery.newest_sent_at > span->unreadable_at;
}

bool rdmud_stage_prepare(rdmud_engine_t *engine, const rdmud_flow_t *flow, const rdmud_span_t *span)
{
    if (RDMUD_SPAN_UNSENT == span->state || span->send->copied || is_still_missed(flow, span)
        || NULL == engine->config.copy_safely) {
        return false;
    }
    if (NULL == engine->batch.stage) {
        engine->batch.stage = malloc(RDMUD_STAGE_SIZE);
    }
    return NULL != engine->batch.stage;
}

static void make_empty(rdmud_batch_t *batch, uint32_t index, uint32_t old_seq)
{
    batch->headers[index].header.seq = old_seq;
    batch->datagrams[index].length = sizeof(rdmud_fragment_header_t);
    batch->datagrams[index].piece_count = 1;
    batch->datagrams[index].may_pad = false;
}

/* Of a send's two pieces, only the second can be the program's. */
void rdmud_stage(rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_span_t *span,
                 rdmud_time_t now)
{
    rdmud_batch_t *batch = &engine->batch;
    const rdmud_send_t *send = span->send;
    uint32_t boundary = (uint32_t) send->pieces[0].length;
    uint32_t start = RDMUD_MAX(span->offset, boundary);
    uint32_t end = RDMUD_MIN(span->offset + (uint32_t) span->count * span->stride, send->length);
    if (start >= end) {
        return;
    }
    uint8_t *copy = batch->stage + batch->staged;
    const uint8_t *source = (const uint8_t *) send->pieces[1].base + (start - boundary);
    bool is_copied = engine->config.copy_safely(copy, source, end - start);
    if (!is_copied && 0 == span->unreadable_at) {
        span->unreadable_at = now;
    }
    batch->staged += end - start;
    uint32_t first = batch->count - span->count + (start - span->offset) / span->stride;
    for (uint32_t i = first; i < batch->count; i++) {
        rdmud_datagram_t *datagram = &batch->datagrams[i];
        rdmud_piece_t *piece = &datagram->pieces[datagram->piece_count - 1];
        if (is_copied) {
            piece->base = copy;
            copy += piece->length;
        } else {
            make_empty(batch, i, flow->peer->acked - 1);
        }
    }
}
