/* Helpers for copying and sending datagrams, which the links and the core share. */
#ifndef RDMUD_DATAGRAM_H
#define RDMUD_DATAGRAM_H

#include "link/link.h"

#include <string.h>

/* Like memcpy, but copies 8 to 16 bytes inline, because the call would cost more than the copy. */
static RDMUD_IN_LINE void rdmud_copy_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
    const size_t word = sizeof(uint64_t);
    if (length - word <= word) {
        memcpy(to, from, word);
        memcpy(to + length - word, from + length - word, word);
    } else if (0 != length) {
        memcpy(to, from, length);
    }
}

enum {
    RDMUD_CACHE_LINE = 64,
    RDMUD_MOST_PREFETCHED = 2048,
};

/* Call this with the next packet's part of a long message, before copying the current one. Copies
 * of this size end before the processor's own prefetcher has got ahead of them. */
static inline void rdmud_prefetch(const void *start, size_t length)
{
    for (size_t i = 0; i < RDMUD_MIN(length, RDMUD_MOST_PREFETCHED); i += RDMUD_CACHE_LINE) {
        __builtin_prefetch((const char *) start + i);
    }
}

/* Copies the pieces end to end, and returns the byte after them. */
static inline uint8_t *rdmud_datagram_flatten(const rdmud_datagram_t *datagram, uint8_t *target)
{
    for (uint32_t i = 0; i < datagram->piece_count; i++) {
        memcpy(target, datagram->pieces[i].base, datagram->pieces[i].length);
        target += datagram->pieces[i].length;
    }
    return target;
}

/* Implements `send_one` through the link's `send`. It is kept out of line so that the caller's fast
 * path does not set up a datagram on its stack. */
static RDMUD_OUT_OF_LINE __attribute__((unused)) bool
rdmud_send_as_batch(rdmud_link_t *link, const rdmud_route_t *route, const void *bytes,
                    uint32_t length)
{
    rdmud_datagram_t datagram = {.length = length, .piece_count = 1, .pieces = {{bytes, length}}};
    return 0 != link->send_room && 1 == link->ops->send(link, route, &datagram, 1);
}

#endif
