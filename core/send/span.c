#include "core/send/span.h"

bool rdmud_span_split(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_span_t *span,
                      uint32_t count)
{
    if (count >= span->count) {
        return true;
    }
    rdmud_span_t *rest = rdmud_pool_get(&engine->pool, sizeof(*rest));
    if (NULL == rest) {
        return false;
    }
    *rest = *span;
    rest->seq += count;
    rest->offset += count * span->stride;
    rest->count = (uint16_t) (span->count - count);
    span->count = (uint16_t) count;
    span->next = rest;
    if (NULL == rest->next) {
        flow->sent.spans_end = &rest->next;
    }
    return true;
}
