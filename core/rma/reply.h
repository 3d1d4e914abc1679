/* The answers to large gets. They are sent straight from the region's memory, so each region
 * lists those that may have to be sent again, and they are copied if it is withdrawn first. */
#ifndef RDMUD_REPLY_H
#define RDMUD_REPLY_H

#include "core/state.h"

/* Makes the message that answers a get which the region allows. Returns NULL when out of memory. */
rdmud_send_t *rdmud_reply_create(rdmud_engine_t *engine, rdmud_region_t *region,
                                 const rdmud_request_t *request);

/* Frees such a message once it has been acknowledged or abandoned. */
void rdmud_reply_free(rdmud_engine_t *engine, rdmud_send_t *send);

#endif
