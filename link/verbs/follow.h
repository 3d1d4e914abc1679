/* Keeps an open port in step with its device. Peers know us by our GID and P_Key, so those stay
 * the same, and we look up their new indexes when the device's tables change. */
#ifndef RDMUD_VERBS_FOLLOW_H
#define RDMUD_VERBS_FOLLOW_H

#include "link/verbs/device.h"

/* What rdmud_device_follow has changed. */
enum {
    RDMUD_NEW_GID_ENTRY = 1 << 0,
    RDMUD_NEW_PKEY_INDEX = 1 << 1,
};

/* Reads the adapter's events. If some concern this port, sets `outage`, and finds our GID and P_Key
 * again in its tables. Returns RDMUD_NEW_ bits. */
unsigned rdmud_device_follow(rdmud_device_t *device);

#endif
