/* Registering the user's memory. The UD and RC links both use this, so a key is good on both. */
#ifndef RDMUD_VERBS_PIN_H
#define RDMUD_VERBS_PIN_H

#include "link/verbs/device.h"

/* The `pin` and `unpin` operations of link.h. They change no state, so any thread may call them. */
int rdmud_verbs_pin(const rdmud_device_t *device, void *base, size_t length, unsigned access,
                    rdmud_pin_t *pin);
void rdmud_verbs_unpin(rdmud_link_t *link, const rdmud_pin_t *pin);

#endif
