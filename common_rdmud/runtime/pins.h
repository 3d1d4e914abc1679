/* Pinning the program's memory for the adapters, through Open MPI's registration cache.
 * Any thread may call these, without a context's lock. The helper thread pins without the cache,
 * and must not drop a hold. */
#ifndef RDMUD_PINS_H
#define RDMUD_PINS_H

#include "common_rdmud/diagnostics/tally.h"
#include "common_rdmud/runtime/ports.h"
#include "core/engine.h"

/* One range, pinned on some of the ports. */
typedef struct rdmud_pins {
    uint32_t ports; /* a bit for each entry of `of_port` that is set */
    rdmud_pin_t of_port[RDMUD_MAX_LINKS];
    size_t length;
} rdmud_pins_t;

/* One use of pinned memory, from rdmud_pins_take until rdmud_pins_drop. */
typedef struct rdmud_hold {
    rdmud_pins_t pins;
    /* The cache entry that owns the pins, or NULL if they belong to this struct alone. */
    struct mca_rcache_base_registration_t *cached;
} rdmud_hold_t;

typedef struct rdmud_pin_request {
    void *base;
    size_t length;
    unsigned access; /* RDMUD_ACCESS_ bits */
    rdmud_pin_advice_t advice;
    /* The range stays registered for long, as a window does, so caching it would gain nothing. */
    bool is_lasting;
} rdmud_pin_request_t;

/* Call this after the links have started and before any other thread of ours runs, because Open MPI
 * now patches functions of the C library to see memory being unmapped. */
void rdmud_pins_start(const rdmud_open_ports_t *open);

/* Unpins what the cache holds. Call before the links close. */
void rdmud_pins_stop(void);

/* Pins on as many of the advised ports as it can, which may be none. For gathering it pins only
 * what the cache will keep, since pinning for a single use costs more than the copy that it
 * saves. */
void rdmud_pins_take(const rdmud_pin_request_t *request, rdmud_hold_t *hold);
void rdmud_pins_drop(rdmud_hold_t *hold);

/* Fills in the figures that concern pinning. */
void rdmud_pins_count(rdmud_statistics_t *statistics);

#endif
