/* Creating an engine, giving it links, and destroying it. */
#include "core/receive/ack.h"
#include "core/service.h"
#include "link/datagram.h"

enum {
    REVIEW_TRAFFIC = 32
};

rdmud_engine_t *rdmud_engine_create(const rdmud_engine_config_t *config)
{
    rdmud_engine_t *engine = calloc(1, sizeof(*engine));
    if (NULL == engine) {
        return NULL;
    }
    if (!rdmud_peer_table_init(&engine->peers)) {
        free(engine);
        return NULL;
    }
    engine->config = *config;
    engine->ack_delay = config->min_timeout / 4;
    engine->review_traffic = RDMUD_MIN(REVIEW_TRAFFIC, config->rc_threshold);
    engine->regions.serial = config->key;
    rdmud_pool_init(&engine->pool, config->buffer_budget);
    rdmud_slabs_init(&engine->slabs, config->pinning_budget);
    engine->pool.on_shortage = config->on_shortage;
    return engine;
}

void rdmud_engine_destroy(rdmud_engine_t *engine)
{
    engine->finished_sends.head = NULL;
    engine->finished_rmas.head = NULL;
    while (0 != engine->timers.count) {
        rdmud_flow_destroy(engine, rdmud_flow_at(engine, engine->timers.count - 1));
    }
    rdmud_inbox_discard(engine);
    rdmud_timers_destroy(&engine->timers);
    rdmud_peer_table_destroy(&engine->peers);
    rdmud_region_table_destroy(&engine->regions);
    rdmud_slabs_destroy(&engine->slabs);
    rdmud_pool_empty(&engine->pool);
    free(engine);
}

static rdmud_rail_t *add_rail(rdmud_engine_t *engine, rdmud_link_t *link, uint8_t port)
{
    rdmud_rail_t *rail = &engine->rails[engine->rail_count++];
    *rail = (rdmud_rail_t){.link = link,
                           .send_one = NULL == link->ops->send_one ? rdmud_send_as_batch
                                                                   : link->ops->send_one,
                           .port = port};
    return rail;
}

void rdmud_engine_add_link(rdmud_engine_t *engine, rdmud_link_t *link)
{
    /* A quarter of the link's room is left for acks and for first packets. The budget must hold
     * what is in flight when a packet is lost, or when the user stops taking messages. */
    size_t budget_room =
        RDMUD_MIN(engine->config.buffer_budget / 2 / link->address.mtu, RDMUD_MAX_WINDOW);
    size_t room = RDMUD_MIN(link->receive_room - link->receive_room / 4, budget_room);
    uint8_t port = 0 == engine->rail_count ? 0 : engine->rails[engine->rail_count - 1].port + 1;
    rdmud_rail_t *rail = add_rail(engine, link, port);
    rail->room = (uint32_t) RDMUD_MAX(room, 1);
    rail->budget_room = (uint32_t) budget_room;
    if (NULL != link->rc && 0 != engine->config.rc_max) {
        rail->connected = add_rail(engine, &link->rc->link, port);
        rail->connected->rc = link->rc;
    }
    rdmud_credit_share(engine);
}

const rdmud_counters_t *rdmud_engine_counters(const rdmud_engine_t *engine)
{
    return &engine->counters;
}
