/* What the links share on their send paths, and in closing. */
#ifndef RDMUD_DATAGRAM_H
#define RDMUD_DATAGRAM_H

#include "link/rc.h"

#include <string.h>

/* Copies the pieces end to end, and returns the byte after them. */
static inline uint8_t *rdmud_datagram_flatten(const rdmud_datagram_t *datagram, uint8_t *target)
{
    for (uint32_t i = 0; i < datagram->piece_count; i++) {
        memcpy(target, datagram->pieces[i].base, datagram->pieces[i].length);
        target += datagram->pieces[i].length;
    }
    return target;
}

/* Does the work of `send_one` by `send`. Out of line, so that its datagram costs the caller
 * nothing. */
static RDMUD_OUT_OF_LINE __attribute__((unused)) bool
rdmud_send_as_batch(rdmud_link_t *link, const rdmud_route_t *route, const void *bytes,
                    uint32_t length)
{
    rdmud_datagram_t datagram = {.length = length, .piece_count = 1, .pieces = {{bytes, length}}};
    return 0 != link->send_room && 1 == link->ops->send(link, route, &datagram, 1);
}

/* Closes the link's connections, if it has any. */
static inline void rdmud_rc_detach(rdmud_link_t *link)
{
    if (NULL != link->rc) {
        link->rc->link.ops->close(&link->rc->link);
    }
}

#endif
