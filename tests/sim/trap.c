#include "tests/sim/trap.h"

#include <string.h>

#include "tests/sim/check.h"

static bool spring(void *context, const sim_packet_t *packet)
{
    sim_trap_t *trap = context;
    rdmud_header_t header;
    SIM_CHECK(packet->length >= sizeof(header), "a packet of %u bytes", packet->length);
    memcpy(&header, packet->data, sizeof(header));
    if (trap->from != packet->from->number || 0 == (trap->kinds >> header.kind & 1)) {
        return false;
    }
    trap->last_header = header;
    trap->longest = RDMUD_MAX(trap->longest, packet->length);
    uint64_t index = trap->matched++;
    if (index < trap->pass || trap->dropped == trap->drop
        || 0 != (index - trap->pass) % (trap->gap + 1)) {
        return false;
    }
    trap->dropped++;
    return true;
}

void sim_set_trap(sim_world_t *world, sim_trap_t *trap)
{
    world->network.filter = NULL == trap ? NULL : spring;
    world->network.filter_context = trap;
}
