/* The simulator's only source of chance: SplitMix64, so that a seed fixes a whole run. */
#ifndef SIM_RANDOM_H
#define SIM_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct sim_random {
    uint64_t state;
} sim_random_t;

static inline uint64_t sim_random(sim_random_t *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Both ends are included. */
static inline uint64_t sim_between(sim_random_t *random, uint64_t least, uint64_t most)
{
    return least + sim_random(random) % (most - least + 1);
}

/* The same, but every order of magnitude is about as likely as any other. */
static inline uint64_t sim_any_scale(sim_random_t *random, uint64_t least, uint64_t most)
{
    uint64_t span = most - least;
    if (0 == span) {
        return least;
    }
    uint64_t shift = sim_between(random, 0, 63 - __builtin_clzll(span));
    return least + sim_between(random, 0, span >> shift);
}

static inline bool sim_chance(sim_random_t *random, double probability)
{
    return probability > 0 && (double) (sim_random(random) >> 11) * 0x1p-53 < probability;
}

#endif
