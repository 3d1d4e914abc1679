/* An engine whose packets go nowhere, for the fuzzers of what lies above it. */
#ifndef FUZZ_VOID_H
#define FUZZ_VOID_H

#include "core/engine.h"

rdmud_engine_t *fuzz_create_engine(void);

/* It loses everything, and checks only that it would fit the path. */
rdmud_link_t fuzz_lossy_link(rdmud_address_t address);

#endif
