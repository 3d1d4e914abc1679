#include "core/rma/target.h"

#include "core/send/send_queue.h"

#include <string.h>

uint32_t rdmud_engine_window_accesses(const rdmud_engine_t *engine)
{
    return engine->window_accesses;
}

/* Returns the region if it allows the access, or else NULL. */
static rdmud_region_t *admit(rdmud_engine_t *engine, const rdmud_request_t *request,
                             uint32_t length, unsigned access)
{
    rdmud_region_t *region =
        rdmud_region_table_check(&engine->regions, request->key, request->address, length, access);
    if (NULL != region && 0 != (region->access & RDMUD_ACCESS_REMOTE_ATOMIC)) {
        engine->window_accesses++;
    }
    return region;
}

/* Queues a reply of one packet, and returns where its data goes; NULL when out of memory. */
static uint8_t *answer(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_request_t *request,
                       rdmud_answer_status_t status, size_t length)
{
    rdmud_answer_t head = {.id = request->id, .status = status};
    uint8_t *bytes =
        rdmud_send_reserve_control(engine, flow, RDMUD_CONTROL_REPLY, sizeof(head) + length);
    if (NULL == bytes) {
        return NULL;
    }
    memcpy(bytes, &head, sizeof(head));
    engine->counters.denied_accesses += RDMUD_ANSWER_DENIED == status ? 1 : 0;
    engine->counters.sent_bytes += length;
    rdmud_flow_make_ready(engine, flow);
    return bytes + sizeof(head);
}

uint8_t *rdmud_target_destination(rdmud_engine_t *engine, const rdmud_request_t *request,
                                  uint32_t length)
{
    const rdmud_region_t *region = admit(engine, request, length, RDMUD_ACCESS_REMOTE_WRITE);
    return NULL == region ? NULL : rdmud_region_at(region, request->address);
}

rdmud_verdict_t rdmud_target_confirm(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                     const rdmud_request_t *request, bool was_denied)
{
    rdmud_answer_status_t status = was_denied ? RDMUD_ANSWER_DENIED : RDMUD_ANSWER_DONE;
    return NULL == answer(engine, flow, request, status, 0) ? RDMUD_NO_ROOM : RDMUD_ACCEPTED;
}

rdmud_verdict_t rdmud_target_read(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                  const rdmud_request_t *request)
{
    if (0 == request->length) {
        return rdmud_target_confirm(engine, flow, request, false);
    }
    rdmud_region_t *region = admit(engine, request, request->length, RDMUD_ACCESS_REMOTE_READ);
    if (NULL == region || request->length > RDMUD_MAX_MESSAGE - sizeof(rdmud_answer_t)) {
        return rdmud_target_confirm(engine, flow, request, true);
    }
    if (region->is_on_device) {
        return NULL == answer(engine, flow, request, RDMUD_ANSWER_ON_DEVICE, 0) ? RDMUD_NO_ROOM
                                                                                : RDMUD_ACCEPTED;
    }
    const uint8_t *data = rdmud_region_at(region, request->address);
    if (rdmud_fits_one_packet(flow->peer, sizeof(rdmud_answer_t) + request->length)) {
        uint8_t *bytes = answer(engine, flow, request, RDMUD_ANSWER_DONE, request->length);
        if (NULL == bytes) {
            return RDMUD_NO_ROOM;
        }
        memcpy(bytes, data, request->length);
        return RDMUD_ACCEPTED;
    }

    rdmud_send_t *reply = rdmud_reply_create(engine, region, request);
    if (NULL == reply) {
        return RDMUD_NO_ROOM;
    }
    engine->counters.sent_bytes += request->length;
    rdmud_send_enqueue_posted(engine, flow, reply, true);
    rdmud_flow_make_ready(engine, flow);
    return RDMUD_ACCEPTED;
}

/* Stores the word's old value in `old`. The owner's threads may be updating it too. */
#define APPLY(word, old, atomic)                                                              \
    switch ((atomic)->kind) {                                                                 \
    case RDMUD_RMA_ADD:                                                                       \
        (old) = __atomic_fetch_add(word, (atomic)->operand, __ATOMIC_SEQ_CST);                \
        break;                                                                                \
    case RDMUD_RMA_AND:                                                                       \
        (old) = __atomic_fetch_and(word, (atomic)->operand, __ATOMIC_SEQ_CST);                \
        break;                                                                                \
    case RDMUD_RMA_OR:                                                                        \
        (old) = __atomic_fetch_or(word, (atomic)->operand, __ATOMIC_SEQ_CST);                 \
        break;                                                                                \
    case RDMUD_RMA_XOR:                                                                       \
        (old) = __atomic_fetch_xor(word, (atomic)->operand, __ATOMIC_SEQ_CST);                \
        break;                                                                                \
    case RDMUD_RMA_SWAP:                                                                      \
        (old) = __atomic_exchange_n(word, (atomic)->operand, __ATOMIC_SEQ_CST);               \
        break;                                                                                \
    default:                                                                                  \
        (old) = (atomic)->compare;                                                            \
        __atomic_compare_exchange_n(word, &(old), (atomic)->operand, false, __ATOMIC_SEQ_CST, \
                                    __ATOMIC_SEQ_CST);                                        \
    }

rdmud_verdict_t rdmud_target_update(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                    const rdmud_atomic_request_t *atomic)
{
    const rdmud_request_t *request = &atomic->request;
    const rdmud_region_t *region =
        admit(engine, request, request->length, RDMUD_ACCESS_REMOTE_ATOMIC);
    if (NULL == region || atomic->kind < RDMUD_RMA_ADD || atomic->kind > RDMUD_RMA_COMPARE_SWAP
        || (sizeof(uint32_t) != request->length && sizeof(uint64_t) != request->length)
        || 0 != request->address % request->length) {
        return rdmud_target_confirm(engine, flow, request, true);
    }
    /* The reply first: the update cannot be undone, so nothing may fail after it. */
    uint8_t *result = answer(engine, flow, request, RDMUD_ANSWER_DONE, request->length);
    if (NULL == result) {
        return RDMUD_NO_ROOM;
    }
    void *word = rdmud_region_at(region, request->address);
    if (sizeof(uint32_t) == request->length) {
        uint32_t old = 0;
        APPLY((uint32_t *) word, old, atomic)
        memcpy(result, &old, sizeof(old));
    } else {
        uint64_t old = 0;
        APPLY((uint64_t *) word, old, atomic)
        memcpy(result, &old, sizeof(old));
    }
    engine->counters.atomics++;
    return RDMUD_ACCEPTED;
}
