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

/* Closes the link's connections, if it has any. */
static inline void rdmud_rc_detach(rdmud_link_t *link)
{
    if (NULL != link->rc) {
        link->rc->link.ops->close(&link->rc->link);
    }
}

#endif
