/* Message contents that follow from a seed, so that a receiver can check them without a copy. */
#ifndef SIM_PAYLOAD_H
#define SIM_PAYLOAD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t sim_payload_word(uint64_t seed, size_t offset)
{
    uint64_t word = (seed + offset) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ word >> 29;
}

static inline void sim_payload_fill(uint8_t *data, size_t length, uint64_t seed)
{
    size_t offset = 0;
    for (; offset + sizeof(uint64_t) <= length; offset += sizeof(uint64_t)) {
        uint64_t word = sim_payload_word(seed, offset);
        memcpy(data + offset, &word, sizeof(word));
    }
    uint64_t last = sim_payload_word(seed, offset);
    memcpy(data + offset, &last, length - offset);
}

static inline bool sim_payload_matches(const uint8_t *data, size_t length, uint64_t seed)
{
    size_t offset = 0;
    for (; offset + sizeof(uint64_t) <= length; offset += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, data + offset, sizeof(word));
        if (word != sim_payload_word(seed, offset)) {
            return false;
        }
    }
    uint64_t last = sim_payload_word(seed, offset);
    return offset == length || 0 == memcmp(data + offset, &last, length - offset);
}

#endif
