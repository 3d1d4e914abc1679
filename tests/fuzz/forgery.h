/* Packets and control messages that a live engine would take for real, and that the input then
 * spoils. Bytes drawn blindly would seldom pass the key, and never the sequence numbers. */
#ifndef FUZZ_FORGERY_H
#define FUZZ_FORGERY_H

#include "tests/fuzz/fuzz.h"
#include "tests/sim/access.h"

typedef struct forgery {
    rdmud_name_t sender;
    const sim_node_t *victim;
    const sim_window_t *window; /* one of the victim's */
    uint32_t length;
    uint8_t bytes[RDMUD_MAX_MTU];
} forgery_t;

/* Each appends to `bytes`. The first returns the message's tag. */
uint16_t forge_control(forgery_t *forgery, fuzz_input_t *input);
void forge_packet(forgery_t *forgery, fuzz_input_t *input);

#endif
