#include "core/rma/reply.h"

typedef struct rdmud_reply {
    rdmud_send_t send;
    rdmud_answer_t answer;
    struct rdmud_reply *next;   /* in its region's list */
    struct rdmud_reply **place; /* what points to it in that list; NULL once it has its own copy */
} rdmud_reply_t;

bool rdmud_region_expose(rdmud_engine_t *engine, rdmud_region_t *region)
{
    region->replies = NULL;
    return rdmud_region_table_add(&engine->regions, region);
}

rdmud_send_t *rdmud_reply_create(rdmud_engine_t *engine, rdmud_region_t *region,
                                 const rdmud_request_t *request)
{
    rdmud_reply_t *reply = rdmud_pool_get(&engine->pool, sizeof(*reply));
    if (NULL == reply) {
        return NULL;
    }
    const uint8_t *data = rdmud_region_at(region, request->address);
    *reply = (rdmud_reply_t){
        .send = {.pieces = {{&reply->answer, sizeof(reply->answer)}, {data, request->length}},
                 .region = region,
                 .tag = RDMUD_CONTROL_REPLY,
                 .lane = RDMUD_LANE_BULK},
        .answer = {.id = request->id},
        .next = region->replies,
        .place = &region->replies};
    if (NULL != reply->next) {
        reply->next->place = &reply->next;
    }
    region->replies = reply;
    return &reply->send;
}

static void unlink_reply(rdmud_reply_t *reply)
{
    *reply->place = reply->next;
    if (NULL != reply->next) {
        reply->next->place = reply->place;
    }
    reply->place = NULL;
}

/* If the program has unmapped the memory already, the peer must have received the data. It will
 * drop a retransmission unread, so zeros will do. */
static void *copy_what_is_left(const rdmud_engine_t *engine, void *copy, rdmud_piece_t data)
{
    if (NULL == engine->config.copy_safely) {
        return memcpy(copy, data.base, data.length);
    }
    return engine->config.copy_safely(copy, data.base, data.length) ? copy
                                                                    : memset(copy, 0, data.length);
}

bool rdmud_region_withdraw(rdmud_engine_t *engine, rdmud_region_t *region)
{
    /* A reply that is still listed has not been acknowledged, although the peer may have its
     * data. The memory may be about to be unmapped, so the reply gets a copy. */
    rdmud_reply_t *next = NULL;
    for (rdmud_reply_t *reply = region->replies; NULL != reply; reply = next) {
        next = reply->next;
        rdmud_piece_t *data = &reply->send.pieces[1];
        void *copy = rdmud_pool_get(&engine->pool, data->length);
        if (NULL == copy) {
            return false;
        }
        data->base = copy_what_is_left(engine, copy, *data);
        reply->send.region = NULL; /* the copy is not pinned */
        unlink_reply(reply);
    }
    rdmud_region_table_remove(&engine->regions, region);
    return true;
}

void rdmud_reply_free(rdmud_engine_t *engine, rdmud_send_t *send)
{
    rdmud_reply_t *reply = RDMUD_CONTAINER_OF(send, rdmud_reply_t, send);
    if (NULL != reply->place) {
        unlink_reply(reply);
    } else {
        rdmud_pool_put(&engine->pool, (void *) send->pieces[1].base, send->pieces[1].length);
    }
    rdmud_pool_put(&engine->pool, reply, sizeof(*reply));
}
