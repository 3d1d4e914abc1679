/* A rank of the same host for the MTL's fuzzer, with a ring each way. It stands in for attaching
 * and for single copy, which need another process. */
#ifndef FUZZ_MTL_NEIGHBOUR_H
#define FUZZ_MTL_NEIGHBOUR_H

#include "common_rdmud/runtime/transport.h"
#include "tests/fuzz/fuzz.h"

enum {
    FUZZ_NEIGHBOUR = 2 /* its rank */
};

/* Empties both rings, and gives the context its own. Every single copy will end in `copies`. */
void fuzz_neighbour_start(rdmud_context_t *context, rdmud_shm_copy_t copies);

/* Writes to the context's ring, unless that is too full. */
void fuzz_neighbour_send(uint16_t kind, const void *message, size_t length);

/* Takes some of what the MTL has sent, and says whether its own budget is spent. */
void fuzz_neighbour_read(fuzz_input_t *input);

#endif
