#include "tests/sim/pins.h"

#include <string.h>

#include "tests/sim/check.h"
#include "tests/sim/heap.h"

typedef struct sim_pin {
    struct sim_pin *next;
    uintptr_t base;
    size_t length;
    unsigned access;
    uint32_t local_key;
} sim_pin_t;

rdmud_pin_t sim_pins_add(sim_pins_t *pins, void *base, size_t length, unsigned access)
{
    sim_pin_t *pin = sim_allocate(sizeof(*pin));
    *pin = (sim_pin_t){pins->first, (uintptr_t) base, length, access, ++pins->last_key};
    pins->first = pin;
    pins->bytes += length;
    return (rdmud_pin_t){pin, pin->local_key, ~pin->local_key};
}

void sim_pins_remove(sim_pins_t *pins, const rdmud_pin_t *pin)
{
    sim_pin_t **place = &pins->first;
    while (NULL != *place && pin->region != *place) {
        place = &(*place)->next;
    }
    SIM_CHECK(NULL != *place, "no such pin");
    pins->bytes -= (*place)->length;
    *place = (*place)->next;
    sim_free(pin->region);
}

bool sim_pins_cover(const sim_pins_t *pins, uint32_t local_key, uintptr_t address, size_t length,
                    unsigned access)
{
    const sim_pin_t *pin = pins->first;
    while (NULL != pin && local_key != pin->local_key) {
        pin = pin->next;
    }
    return NULL != pin && access == (access & pin->access) && address - pin->base <= pin->length
           && length <= pin->length - (address - pin->base);
}

static bool may_read(const sim_gather_t *gather)
{
    return sim_pins_cover(gather->pins, gather->local_key, (uintptr_t) gather->piece.base,
                          gather->piece.length, 0);
}

sim_gather_t sim_gather_begin(const sim_pins_t *pins, const rdmud_datagram_t *datagram)
{
    if (!datagram->is_pinned) {
        return (sim_gather_t){0};
    }
    SIM_CHECK(datagram->piece_count > 1, "the first piece of a datagram is pinned");
    rdmud_piece_t piece = datagram->pieces[datagram->piece_count - 1];
    sim_gather_t gather = {pins, piece, datagram->local_key,
                           datagram->length - (uint32_t) piece.length};
    SIM_CHECK(may_read(&gather), "a pinned piece is not in the memory that its key names");
    return gather;
}

/* An adapter may read a buffer that its owner has poisoned for ASan. */
__attribute__((no_sanitize("address"))) static void read_as_adapter(uint8_t *to,
                                                                    rdmud_piece_t piece)
{
#ifdef __SANITIZE_ADDRESS__
    for (size_t i = 0; i < piece.length; i++) {
        to[i] = ((const volatile uint8_t *) piece.base)[i];
    }
#else
    memcpy(to, piece.base, piece.length);
#endif
}

bool sim_gather_finish(sim_gather_t *gather, uint8_t *datagram)
{
    if (NULL == gather->pins) {
        return true;
    }
    if (!may_read(gather)) {
        return false;
    }
    read_as_adapter(datagram + gather->offset, gather->piece);
    gather->pins = NULL;
    return true;
}
