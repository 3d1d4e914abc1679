/* The layout of a shared-memory ring. Users need only shm.h.
 *
 * A position counts bytes since the ring was made, and never wraps. A record is a header word and
 * its data, in whole cache lines. One that passes the ring's end runs on into spare room behind it,
 * so data is always contiguous.
 *
 * A sender claims lines by moving `tail`, fills them, and writes the header last. The header holds
 * the stamp of the current lap, which tells it from what earlier laps left there. So the owner
 * polls the record's own line and need not write to it, and a small message moves no other line. */
#ifndef RDMUD_SHM_RING_H
#define RDMUD_SHM_RING_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RDMUD_SHM_LINE = 64,
    RDMUD_SHM_APART = 128, /* processors fetch cache lines in pairs */
    RDMUD_SHM_MAX_SPAN = 256 * 1024,
};

typedef union rdmud_shm_header {
    uint64_t word;
    struct {
        uint64_t stamp : 16;
        uint64_t kind : 16;
        uint64_t lines : 13;
        uint64_t length : 19;
    };
} rdmud_shm_header_t;

typedef struct rdmud_shm_segment {
    uint64_t cookie;
    _Atomic uint32_t notice;
    atomic_bool is_closed;                           /* set by the owner */
    _Alignas(RDMUD_SHM_APART) _Atomic uint64_t tail; /* claimed up to here */
    atomic_bool is_armed;                            /* the owner wants to be woken */
    _Alignas(RDMUD_SHM_APART) _Atomic uint64_t head; /* consumed up to here */
    _Alignas(RDMUD_SHM_APART) _Atomic uint64_t words[];
} rdmud_shm_segment_t;

/* One process's view of a segment. The sizes are kept in private memory, so that no other process
 * can corrupt them. */
typedef struct rdmud_shm_ring {
    rdmud_shm_segment_t *segment;
    uint32_t bytes; /* 2^bits */
    uint32_t bits;
    uint32_t max_length; /* of a record's data: a quarter of the ring, up to 256 KiB, less 8 */
} rdmud_shm_ring_t;

static inline _Atomic uint64_t *rdmud_shm_word_at(const rdmud_shm_ring_t *ring, uint64_t position)
{
    return &ring->segment->words[(position & (ring->bytes - 1)) / sizeof(uint64_t)];
}

/* Stamps start at 1, because a new segment is full of zeros. */
static inline uint16_t rdmud_shm_stamp_at(const rdmud_shm_ring_t *ring, uint64_t position)
{
    return (uint16_t) ((position >> ring->bits) + 1);
}

/* The bytes of ring that a record takes. */
static inline size_t rdmud_shm_span(size_t length)
{
    return (sizeof(rdmud_shm_header_t) + length + RDMUD_SHM_LINE - 1) & -(size_t) RDMUD_SHM_LINE;
}

#endif
