/* The memory that is registered with one simulated port, and an adapter's late reading of it. */
#ifndef SIM_PINS_H
#define SIM_PINS_H

#include "link/link.h"

typedef struct sim_pins {
    struct sim_pin *first;
    uint32_t last_key; /* a local key; the remote key is its complement */
    size_t bytes;      /* pinned now */
} sim_pins_t;

/* The piece of a datagram that the adapter has yet to read. */
typedef struct sim_gather {
    const sim_pins_t *pins; /* NULL if there is none */
    rdmud_piece_t piece;
    uint32_t local_key;
    uint32_t offset; /* in the datagram */
} sim_gather_t;

rdmud_pin_t sim_pins_add(sim_pins_t *pins, void *base, size_t length, unsigned access);
void sim_pins_remove(sim_pins_t *pins, const rdmud_pin_t *pin);

/* Whether the key's region holds these bytes, and has all of the RDMUD_ACCESS_ bits. */
bool sim_pins_cover(const sim_pins_t *pins, uint32_t local_key, uintptr_t address, size_t length,
                    unsigned access);

/* Notes the datagram's pinned piece, if it has one, and fails the test unless that is pinned. */
sim_gather_t sim_gather_begin(const sim_pins_t *pins, const rdmud_datagram_t *datagram);

/* Reads the piece into its place in `datagram`, unless that has been done. Returns false, and
 * reads nothing, if the memory is no longer pinned. */
bool sim_gather_finish(sim_gather_t *gather, uint8_t *datagram);

#endif
