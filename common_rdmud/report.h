/* The line of counters that each rank prints at finalize. */
#ifndef RDMUD_REPORT_H
#define RDMUD_REPORT_H

#include "common_rdmud/ports.h"

/* What is counted outside the engine, in the form of RDMUD_COUNTERS. */
#define RDMUD_TALLY(X)                                                                    \
    X(shm_bytes, "Bytes sent through shared memory, or read from a process of this host") \
    X(pinned_bytes, "The most bytes of the program's memory that were pinned at once")    \
    X(pin_failures, "Ranges that could not be pinned, and were copied instead")           \
    X(envelope_sends, "Small messages held back because their receiver had too many unmatched")

typedef struct rdmud_tally {
#define RDMUD_TALLY_FIELD(name, meaning) uint64_t name;
    RDMUD_TALLY(RDMUD_TALLY_FIELD)
#undef RDMUD_TALLY_FIELD
} rdmud_tally_t;

void rdmud_report(const rdmud_open_ports_t *open, const rdmud_counters_t *counters,
                  const rdmud_tally_t *tally);

#endif
