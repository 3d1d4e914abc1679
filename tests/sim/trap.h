/* Watches the packets that one node sends, and drops chosen ones. A world has one trap at a time.
 */
#ifndef SIM_TRAP_H
#define SIM_TRAP_H

#include "core/wire.h"
#include "tests/sim/world.h"

/* Sets of packet kinds. */
enum {
    SIM_DATA = 1 << RDMUD_PACKET_WHOLE | 1 << RDMUD_PACKET_ORDERED | 1 << RDMUD_PACKET_BULK,
    SIM_ACKS = 1 << RDMUD_PACKET_ACK,
    SIM_FINS = 1 << RDMUD_PACKET_FIN,
};

#define SIM_ALL UINT64_MAX

typedef struct sim_trap {
    uint32_t from;  /* a rank */
    unsigned kinds; /* the packets that match */
    uint64_t pass;  /* it lets this many through, */
    uint64_t drop;  /* then drops this many, and lets the rest through */
    uint64_t gap;   /* letting this many through between two drops */

    uint64_t matched;
    uint64_t dropped;
    uint32_t longest; /* of the matched, in bytes */
    rdmud_header_t last_header;
} sim_trap_t;

/* The trap must last until another is set or the world ends. NULL removes it. */
void sim_set_trap(sim_world_t *world, sim_trap_t *trap);

#endif
