/* The counters that are kept outside the engine, and the record that holds every counter. */
#ifndef RDMUD_TALLY_H
#define RDMUD_TALLY_H

#include "core/engine.h"

/* What is counted outside the engine, in the form of RDMUD_COUNTERS. */
#define RDMUD_TALLY(X)                                                                          \
    X(shm_bytes, "Bytes sent through shared memory, or read from a process of this host")       \
    X(pinned_bytes, "The most bytes of the program's memory that were pinned at once")          \
    X(pin_failures, "Ranges that could not be pinned, and were copied instead")                 \
    X(envelope_sends, "Small messages held back because their receiver had too many unmatched") \
    X(helper_matches, "Messages that the helper thread matched while the program was away")     \
    X(lock_waits, "Times that a thread of the program found one of rdmud's locks taken")        \
    X(posts, "System calls or doorbells spent on sending")                                      \
    X(link_errors, "Packets that the network refused or that completed in error")

#define RDMUD_STATISTICS(X) RDMUD_COUNTERS(X) RDMUD_TALLY(X)
#define RDMUD_STATISTIC_FIELD(name, meaning) uint64_t name;

typedef struct rdmud_tally {
    RDMUD_TALLY(RDMUD_STATISTIC_FIELD)
} rdmud_tally_t;

typedef struct rdmud_statistics {
    RDMUD_STATISTICS(RDMUD_STATISTIC_FIELD)
} rdmud_statistics_t;

#endif
