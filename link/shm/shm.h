/* The shared-memory link, between the processes of one host. It loses nothing, so it needs none of
 * the core and is not a link in the sense of link.h.
 *
 * Each process owns one ring, to which all its peers write records; those of one sender stay in
 * order. The ring's memory has no name in any file system, and goes with its last user.
 * Nothing here locks: the calls on one ring, or on one peer, are made one at a time. */
#ifndef RDMUD_SHM_H
#define RDMUD_SHM_H

#include "link/port.h"
#include "link/shm/ring.h"

enum {
    RDMUD_SHM_MIN_RING = 4096,
    RDMUD_SHM_MAX_RING = 1 << 30,
};

/* Where a ring is. Published to other processes byte for byte. */
typedef struct rdmud_shm_address {
    uint64_t cookie;        /* random; the segment starts with it */
    uint64_t segment;       /* where the owner has mapped it */
    uint64_t inode;         /* of the segment */
    uint64_t pid_namespace; /* its inode, or 0 if unknown */
    int32_t pid;
    int32_t descriptor;
    uint64_t ring_bytes;
    int32_t pipe;        /* the descriptor through which the owner is woken */
    uint32_t pipe_inode; /* its low bits */
} rdmud_shm_address_t;

/* The receiving end. */
typedef struct rdmud_shm {
    rdmud_shm_ring_t ring;
    uint64_t head;
    uint32_t peeked_span;
    int pipe_writer; /* It is kept open, or poll(2) would report a hang-up between writers. */
    rdmud_shm_address_t address;
} rdmud_shm_t;

/* The sending end of another process's ring, or of our own. */
typedef struct rdmud_shm_peer {
    rdmud_shm_ring_t ring;
    uint64_t limit; /* the ring is known to be free up to this position */
    _Atomic uint64_t *reserved;
    rdmud_shm_header_t reserved_header;
    bool identified; /* single copy has been seen to reach the ring's owner */
    int refusal;     /* the errno value with which single copy was refused, or 0 */
    rdmud_shm_address_t address;
} rdmud_shm_peer_t;

typedef struct rdmud_shm_record {
    const void *data; /* aligned to 8 bytes */
    uint32_t length;
    uint16_t kind;
} rdmud_shm_record_t;

typedef enum rdmud_shm_state {
    RDMUD_SHM_EMPTY,
    RDMUD_SHM_READY,
    RDMUD_SHM_CORRUPT, /* something overwrote the ring, which is of no more use */
} rdmud_shm_state_t;

/* Makes a ring, whose size is a power of two within the bounds above, and fills in `address`. */
bool rdmud_shm_open(rdmud_shm_t *shm, size_t ring_bytes, char why_not[RDMUD_TEXT_SIZE]);

/* Peers that are already attached may go on writing, to no effect. No new peer can attach. */
void rdmud_shm_close(rdmud_shm_t *shm);

/* Maps a peer's ring for sending. Success does not mean that the peer can attach to ours. */
bool rdmud_shm_attach(rdmud_shm_peer_t *peer, const rdmud_shm_address_t *address,
                      char why_not[RDMUD_TEXT_SIZE]);

static inline bool rdmud_shm_owner_has_closed(const rdmud_shm_peer_t *peer)
{
    return atomic_load(&peer->ring.segment->is_closed);
}

/* Records that were committed are still delivered. */
void rdmud_shm_detach(rdmud_shm_peer_t *peer);

/* Returns room for `length` bytes, aligned to 8, or NULL if the ring is too full. `length` is at
 * most `peer->ring.max_length`; up to 56 bytes take one cache line. Commit soon, and before
 * reserving from this peer again: until then its owner sees no later record of any sender. */
static inline void *rdmud_shm_reserve(rdmud_shm_peer_t *peer, size_t length)
{
    rdmud_shm_segment_t *segment = peer->ring.segment;
    size_t span = rdmud_shm_span(length);
    uint64_t tail = atomic_load_explicit(&segment->tail, memory_order_relaxed);
    do {
        if (RDMUD_UNLIKELY(tail + span > peer->limit)) {
            peer->limit =
                atomic_load_explicit(&segment->head, memory_order_acquire) + peer->ring.bytes;
            if (tail + span > peer->limit) {
                return NULL;
            }
        }
    } while (!atomic_compare_exchange_weak_explicit(&segment->tail, &tail, tail + span,
                                                    memory_order_seq_cst, memory_order_relaxed));
    peer->reserved = rdmud_shm_word_at(&peer->ring, tail);
    peer->reserved_header = (rdmud_shm_header_t){.stamp = rdmud_shm_stamp_at(&peer->ring, tail),
                                                 .lines = span / RDMUD_SHM_LINE};
    return (void *) (peer->reserved + 1);
}

/* Sends the first `length` of the bytes that were reserved. */
static inline void rdmud_shm_commit(rdmud_shm_peer_t *peer, size_t length, uint16_t kind)
{
    rdmud_shm_header_t rest = {.kind = kind, .length = length};
    atomic_store_explicit(peer->reserved, peer->reserved_header.word | rest.word,
                          memory_order_release);
}

/* Shows the oldest record, which stays valid, and is shown again, until it is consumed. */
static inline rdmud_shm_state_t rdmud_shm_peek(rdmud_shm_t *shm, rdmud_shm_record_t *record)
{
    _Atomic uint64_t *start = rdmud_shm_word_at(&shm->ring, shm->head);
    rdmud_shm_header_t header = {atomic_load_explicit(start, memory_order_acquire)};
    if (header.stamp != rdmud_shm_stamp_at(&shm->ring, shm->head)) {
        return RDMUD_SHM_EMPTY;
    }
    uint32_t span = (uint32_t) header.lines * RDMUD_SHM_LINE;
    if (RDMUD_UNLIKELY(span > sizeof(header) + shm->ring.max_length
                       || span < sizeof(header) + header.length)) {
        return RDMUD_SHM_CORRUPT;
    }
    shm->peeked_span = span;
    *record = (rdmud_shm_record_t){(const void *) (start + 1), header.length, header.kind};
    return RDMUD_SHM_READY;
}

/* The slow path of rdmud_shm_consume, for records of more than one cache line. */
void rdmud_shm_erase_false_stamps(const rdmud_shm_t *shm);

/* Frees the record that the latest peek showed. */
static inline void rdmud_shm_consume(rdmud_shm_t *shm)
{
    if (shm->peeked_span > RDMUD_SHM_LINE) {
        rdmud_shm_erase_false_stamps(shm);
    }
    shm->head += shm->peeked_span;
    atomic_store_explicit(&shm->ring.segment->head, shm->head, memory_order_release);
}

/* The notice is a word that the owner sets rarely and senders read cheaply. It starts as 0. */
static inline void rdmud_shm_set_notice(rdmud_shm_t *shm, uint32_t notice)
{
    atomic_store_explicit(&shm->ring.segment->notice, notice, memory_order_relaxed);
}

static inline uint32_t rdmud_shm_notice(const rdmud_shm_peer_t *peer)
{
    return atomic_load_explicit(&peer->ring.segment->notice, memory_order_relaxed);
}

/* A ring has no descriptor, so an owner who wants to sleep waits for `address.pipe` instead. It
 * arms the ring first, and then checks that it is empty. Any thread may call these three. */

/* Empties the pipe, and returns whether it was readable. */
bool rdmud_shm_take_wake_ups(const rdmud_shm_t *shm);

/* Has the next rdmud_shm_wake make the pipe readable. An owner who leaves records in the ring is
 * not woken, since a sender that finds it full would do so at every poll. */
void rdmud_shm_arm_if_empty(const rdmud_shm_t *shm);

static inline bool rdmud_shm_is_empty(const rdmud_shm_t *shm)
{
    return atomic_load(&shm->ring.segment->head) == atomic_load(&shm->ring.segment->tail);
}

/* The slow path of rdmud_shm_wake. */
void rdmud_shm_write_pipe(const rdmud_shm_peer_t *peer);

/* Wakes the ring's owner if it has asked for that, which takes several system calls. An owner who
 * arms the ring too late for this sees the records that were reserved before it. */
static inline void rdmud_shm_wake(const rdmud_shm_peer_t *peer)
{
    atomic_bool *is_armed = &peer->ring.segment->is_armed;
    if (RDMUD_UNLIKELY(atomic_load(is_armed)) && atomic_exchange(is_armed, false)) {
        rdmud_shm_write_pipe(peer);
    }
}

/* Single copy, straight between the memories of two processes. */

typedef enum rdmud_shm_copy {
    RDMUD_SHM_COPIED,
    RDMUD_SHM_FORBIDDEN, /* this peer will never allow it, so use the ring */
    RDMUD_SHM_FAILED,    /* errno tells why (bad address, or peer gone); part may be copied */
} rdmud_shm_copy_t;

/* Where Yama lets only a process's ancestors read its memory, this admits every process of the same
 * user. Call it before publishing the address. */
void rdmud_shm_allow_single_copy(void);

/* Gives the cause and the cure after RDMUD_SHM_FORBIDDEN. */
void rdmud_shm_explain_refusal(const rdmud_shm_peer_t *peer, char text[RDMUD_TEXT_SIZE]);

/* Copies `length` bytes, of any size, from the address `remote` in the peer's memory. */
rdmud_shm_copy_t rdmud_shm_read(rdmud_shm_peer_t *peer, void *local, uint64_t remote,
                                size_t length);

#endif
