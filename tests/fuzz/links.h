/* The three parts of the fuzzer in links.c. */
#ifndef FUZZ_LINKS_H
#define FUZZ_LINKS_H

#include "tests/fuzz/fuzz.h"

void fuzz_offer(fuzz_input_t *input);
void fuzz_calls(fuzz_input_t *input);
void fuzz_ring(fuzz_input_t *input);

#endif
