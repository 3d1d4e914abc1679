#include "core/rail.h"

#define TENDING_PERIOD (10 * RDMUD_MILLISECOND)

void rdmud_rail_tend(rdmud_rail_t *rail, rdmud_time_t now)
{
    if (now - rail->tended_at < TENDING_PERIOD) {
        return;
    }
    rail->tended_at = now;
    for (; NULL != rail; rail = rail->connected) {
        if (NULL != rail->link->ops->tend) {
            rail->link->ops->tend(rail->link);
        }
    }
}

const rdmud_rail_t *rdmud_rail_of(const rdmud_engine_t *engine, const rdmud_link_t *link)
{
    for (int i = 0; i < engine->rail_count; i++) {
        if (link == engine->rails[i].link) {
            return &engine->rails[i];
        }
    }
    return NULL;
}

bool rdmud_engine_uses_link(const rdmud_engine_t *engine, const rdmud_link_t *link)
{
    return rdmud_rail_of(engine, link)->is_used;
}

bool rdmud_engine_spares_link(const rdmud_engine_t *engine, const rdmud_link_t *link)
{
    return rdmud_rail_is_standby(rdmud_rail_of(engine, link));
}
