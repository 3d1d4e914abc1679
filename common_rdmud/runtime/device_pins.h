/* A cache of pinned ranges of a GPU's memory. Freeing such memory passes no hook, so each use asks
 * for the buffer id, and an entry serves only the allocation that it was pinned in.
 * Only the program's threads may call these, and without a context's lock. */
#ifndef RDMUD_DEVICE_PINS_H
#define RDMUD_DEVICE_PINS_H

#include "common_rdmud/runtime/pins.h"

/* Pins on the ports that are advised for RDMA. Returns NULL if it could pin on none. */
const rdmud_hold_t *rdmud_device_pins_take(const rdmud_pin_request_t *request);
void rdmud_device_pins_drop(const rdmud_hold_t *hold);

/* Unpins everything. Call before rdmud_pins_stop. */
void rdmud_device_pins_stop(void);

#endif
