/* What the fuzzers share. Each defines the two functions below. Given --seeds=FOLDER, it writes its
 * first inputs there before libFuzzer starts. */
#ifndef FUZZ_H
#define FUZZ_H

#include "link/link.h"

#include <string.h>

/* The bytes that are still unread. Beyond their end, all are 0. */
typedef struct fuzz_input {
    const uint8_t *data;
    size_t size;
} fuzz_input_t;

void fuzz_one(fuzz_input_t *input);

/* Calls fuzz_add_seed for each. */
void fuzz_make_seeds(void);

void fuzz_add_seed(const void *data, size_t size);

/* Adds seeds of noise, for a fuzzer whose input is a script in which every byte means something. */
void fuzz_add_random_seeds(int count, size_t size);

#define FUZZ_CHECK(condition) ((condition) ? (void) 0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Runs `function`, and returns the help topic with which it would have ended the job, or NULL.
 * messages.c has this, in the place of the product's messages. */
const char *fuzz_catch_fatal(void (*function)(void *argument), void *argument);

static inline void fuzz_take(fuzz_input_t *input, void *bytes, size_t size)
{
    size_t present = RDMUD_MIN(size, input->size);
    memcpy(bytes, input->data, present);
    memset((uint8_t *) bytes + present, 0, size - present);
    input->data += present;
    input->size -= present;
}

static inline uint8_t fuzz_byte(fuzz_input_t *input)
{
    uint8_t byte;
    fuzz_take(input, &byte, 1);
    return byte;
}

/* `count` is at most 256. */
static inline unsigned fuzz_below(fuzz_input_t *input, unsigned count)
{
    return fuzz_byte(input) % count;
}

/* Less than 1 << `bits`, with every order of magnitude as likely as any other. */
static inline uint64_t fuzz_scaled(fuzz_input_t *input, unsigned bits)
{
    uint64_t digits = fuzz_byte(input);
    return (digits << fuzz_below(input, bits + 1)) >> 8;
}

/* Half of the time changes nothing, and else up to three bytes, most often by little. */
static inline void fuzz_spoil(fuzz_input_t *input, void *bytes, size_t size)
{
    for (int left = (int) fuzz_below(input, 6) - 2; left > 0 && 0 != size; left--) {
        uint8_t *byte = (uint8_t *) bytes + fuzz_byte(input) % size;
        uint8_t change = fuzz_byte(input);
        *byte += change < 128 ? change % 4 - 1 : 2 * change + change / 2 % 2;
    }
}

#endif
