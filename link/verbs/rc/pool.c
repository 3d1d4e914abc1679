#include "link/verbs/rc/pool.h"

#include "link/verbs/rc/events.h"
#include "link/verbs/rc/send.h"

#include <stdlib.h>

enum {
    HIGHEST_SRQ_WATERMARK = 16
};

int rdmud_rc_pool_post(const rdmud_rc_port_t *port, rdmud_rc_pool_t *pool)
{
    struct ibv_recv_wr *refused = NULL;
    int error = NULL == pool->ep ? ibv_post_srq_recv(port->srq, pool->idle, &refused)
                                 : ibv_post_recv(pool->ep->qp, pool->idle, &refused);
    pool->posted_count += pool->idle_count;
    pool->idle_count = 0;
    pool->idle = NULL;
    return error;
}

static void prepare_slot(rdmud_rc_port_t *port, rdmud_rc_pool_t *pool, uint32_t index)
{
    rdmud_rc_slot_t *slot = &pool->slots[index];
    const uint8_t *buffer = (uint8_t *) pool->region->addr + (size_t) index * port->buffer_size;
    *slot = (rdmud_rc_slot_t){
        .arrival = {.link = &port->rc.link, .data = buffer},
        .pool = pool,
        .request = {(uintptr_t) slot, pool->idle, &slot->segment, 1},
        .segment = {(uintptr_t) buffer, port->rc.max_message, pool->region->lkey},
    };
    pool->idle = &slot->request;
    pool->idle_count++;
}

int rdmud_rc_pool_create(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, rdmud_rc_pool_t **result)
{
    uint32_t depth = NULL == ep ? port->srq_depth : port->credits;
    rdmud_rc_pool_t *pool = calloc(1, sizeof(*pool) + depth * sizeof(*pool->slots));
    if (NULL == pool) {
        return ENOMEM;
    }
    pool->region = rdmud_device_pin_buffers(&port->device, (size_t) depth * port->buffer_size,
                                            port->wants_writes ? IBV_ACCESS_REMOTE_WRITE : 0);
    if (NULL == pool->region) {
        int error = rdmud_verb_error();
        free(pool);
        return error;
    }
    pool->ep = ep;
    pool->depth = depth;
    pool->watermark = 1 + depth / 4;
    if (NULL == ep) {
        pool->watermark = RDMUD_MIN(pool->watermark, (uint32_t) HIGHEST_SRQ_WATERMARK);
    }
    for (uint32_t i = depth; i-- > 0;) { /* so that they are first posted in order */
        prepare_slot(port, pool, i);
    }
    *result = pool;
    return 0;
}

void rdmud_rc_pool_destroy(rdmud_rc_pool_t *pool)
{
    if (NULL != pool) {
        rdmud_device_free_buffers(pool->region);
        free(pool);
    }
}

static void refill_ep(rdmud_rc_port_t *port, rdmud_rc_pool_t *pool)
{
    rdmud_rc_ep_t *ep = pool->ep;
    if (RDMUD_EP_UP != ep->state || ep->is_returning_credits) {
        return;
    }
    for (const struct ibv_recv_wr *idle = pool->idle; NULL != idle; idle = idle->next) {
        const rdmud_rc_slot_t *slot = RDMUD_CONTAINER_OF(idle, rdmud_rc_slot_t, request);
        uint8_t place = (uint8_t) (pool->depth + ep->mailbox->returned++);
        ep->mailbox->own_order[place] = (uint8_t) (slot - pool->slots);
    }
    int error = rdmud_rc_pool_post(port, pool);
    if (0 == error) {
        rdmud_rc_return_credits(port, ep);
    } else {
        rdmud_rc_break(port, ep, error);
    }
}

void rdmud_rc_pool_refill(rdmud_rc_port_t *port, rdmud_rc_pool_t *pool)
{
    if (pool->is_retired) {
        if (pool->idle_count == pool->depth) {
            rdmud_rc_pool_destroy(pool);
        }
    } else if (NULL != pool->ep) {
        refill_ep(port, pool);
    } else {
        int error = rdmud_rc_pool_post(port, pool);
        if (0 != error) {
            rdmud_rc_break_all(port, error);
        }
    }
}

void rdmud_rc_pool_retire(rdmud_rc_pool_t **place)
{
    rdmud_rc_pool_t *pool = *place;
    if (NULL != pool && pool->idle_count + pool->posted_count != pool->depth) {
        pool->is_retired = true;
        pool->idle_count += pool->posted_count;
        pool->posted_count = 0;
        *place = NULL;
    }
}
