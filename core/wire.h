/* The packet format; docs/protocol.md explains it. Fields are in host byte order, and processes
 * that differ in byte order or RDMUD_WIRE_VERSION refuse each other before any packet is sent. */
#ifndef RDMUD_WIRE_H
#define RDMUD_WIRE_H

#include "link/rc.h"

#include <string.h>

#define RDMUD_WIRE_VERSION 6

/* The first sequence number is just below the wrap, so that ordinary jobs cross it. */
#define RDMUD_FIRST_SEQ UINT32_C(0xffffff00)

typedef enum rdmud_packet_kind {
    RDMUD_PACKET_WHOLE = 1, /* one or more times: an rdmud_record_t and its message */
    RDMUD_PACKET_ORDERED,   /* an rdmud_fragment_t and part of a message of the ordered lane */
    RDMUD_PACKET_BULK,      /* the same, for the bulk lane */
    RDMUD_PACKET_SHARD,     /* an rdmud_shard_t and part of one of those three */
    RDMUD_PACKET_ACK,       /* up to RDMUD_MAX_RANGES of rdmud_range_t; has no sequence number */
    RDMUD_PACKET_FIN,       /* an ack from a process that will not answer again */
    RDMUD_PACKET_PING,      /* an rdmud_ping_t and padding; acknowledges nothing */
    RDMUD_PACKET_PONG,      /* the rdmud_ping_t of a ping, sent back the way that it came */
} rdmud_packet_kind_t;

enum {
    RDMUD_FLAG_ACK_NOW = 1 << 0,  /* the sender waits for an ack, even if this is one itself */
    RDMUD_FLAG_ECHO = 1 << 1,     /* `echo` is set */
    RDMUD_FLAG_OWN_KEY = 1 << 2,  /* `key` is the sender's, which does not know the receiver's */
    RDMUD_FLAG_REPAIR = 1 << 3,   /* sent again because later packets overtook it */
    RDMUD_FLAG_SPURIOUS = 1 << 4, /* a repair arrived as a duplicate, so it was not needed */
    RDMUD_FLAG_CONTROL = 1 << 5,  /* the messages are for the engine, and tagged as below */
    RDMUD_FLAG_PADDED = 1 << 6, /* a last fragment, after whose data the link may have put zeros */
    RDMUD_FLAG_INCAST = 1 << 7, /* the sender of this is under incast; see receive/incast.h */
    /* On an ack: a packet from the connection was refused, and there is room for it now. */
    RDMUD_FLAG_RESEND = RDMUD_FLAG_REPAIR,
    /* On an ack: its sender has unfinished RDMA on the connection. */
    RDMUD_FLAG_TRANSFERS = RDMUD_FLAG_PADDED,
    /* On an ack: the network has marked a packet with ECN's "congestion experienced". */
    RDMUD_FLAG_MARKED = RDMUD_FLAG_CONTROL,
};

/* How long the packet that an ack echoes was at its receiver, in microseconds. UINT16_MAX stands
 * for a time that is longer, or unknown. */
typedef struct rdmud_ack_delay {
    uint16_t held;   /* from the poll that found it until the ack */
    uint16_t unseen; /* the longest that it can have waited for that poll */
} rdmud_ack_delay_t;

typedef struct rdmud_header {
    uint32_t key; /* the receiver's key */
    union {
        uint32_t seq;
        rdmud_ack_delay_t delay; /* on an ack with an echo */
    };
    rdmud_name_t sender;
    uint32_t ack;    /* every packet below this number has arrived */
    uint32_t stamp;  /* the sender's clock */
    uint32_t echo;   /* the stamp of the first packet accepted, or repeated, since the last ack */
    uint16_t credit; /* packets that the receiver of this one may have in flight */
    uint8_t kind;
    uint8_t flags;
} rdmud_header_t;

/* The header of a packet on a connection, which itself proves who the sender is. Records follow at
 * once if the packet is of the kind WHOLE and has no flags, unless it takes the credit away or
 * stands in for an ack that was demanded. Otherwise an rdmud_extension_t comes first. */
typedef struct rdmud_short_header {
    uint32_t seq;
    uint32_t ack;
} rdmud_short_header_t;

typedef struct rdmud_extension {
    uint16_t type; /* RDMUD_EXTENDED, plus 256 times the kind, plus the flags */
    uint16_t credit;
} rdmud_extension_t;

typedef struct rdmud_record {
    uint16_t length;
    uint16_t tag;
} rdmud_record_t;

/* The header of a fragment. From the low bits up, it has 24 bits of offset, 24 bits of the
 * message's length, and 16 bits of tag. */
typedef uint64_t rdmud_fragment_t;

/* Packets that have arrived beyond a gap, counted from the header's `ack`; `end` is excluded. */
typedef struct rdmud_range {
    uint16_t start;
    uint16_t end;
} rdmud_range_t;

typedef struct rdmud_shard {
    uint16_t offset; /* of this shard in the packet's payload */
    uint16_t total;
    uint32_t kind;
} rdmud_shard_t;

typedef struct rdmud_ping {
    uint16_t size; /* bytes in the whole ping, padding included */
    uint16_t mtu;  /* the PMTU, as the sender knows it */
    uint8_t path;
    uint8_t round;
    uint16_t must_follow; /* the sender's packets take this path, and so must the answers */
} rdmud_ping_t;

typedef enum rdmud_control_tag {
    RDMUD_CONTROL_PUT,     /* an rdmud_request_t, then the data */
    RDMUD_CONTROL_GET,     /* an rdmud_get_request_t */
    RDMUD_CONTROL_ATOMIC,  /* an rdmud_atomic_request_t */
    RDMUD_CONTROL_REPLY,   /* an rdmud_answer_t, then the data or the old value */
    RDMUD_CONTROL_TRAFFIC, /* a uint32_t: the packets' worth of RDMA that the sender has done */
    RDMUD_CONTROL_OFFER,   /* an rdmud_offer_t; rc/lifecycle.h explains this and the rest */
    RDMUD_CONTROL_READY,
    RDMUD_CONTROL_CLOSE,
    RDMUD_CONTROL_ABORT,
    RDMUD_CONTROL_COUNT,
} rdmud_control_tag_t;

typedef struct rdmud_request {
    uint64_t key;
    uint64_t address;
    uint32_t id;
    uint32_t length;
} rdmud_request_t;

typedef struct rdmud_get_request {
    rdmud_request_t request;
    uint64_t mtu; /* the PMTU, for a target that knows the origin only from its packets */
} rdmud_get_request_t;

typedef struct rdmud_atomic_request {
    rdmud_request_t request;
    uint64_t operand;
    uint64_t compare;
    uint64_t kind; /* an rdmud_rma_kind_t */
} rdmud_atomic_request_t;

typedef enum rdmud_answer_status {
    RDMUD_ANSWER_DONE,
    RDMUD_ANSWER_DENIED,
    RDMUD_ANSWER_ON_DEVICE, /* the get was valid, but only an adapter can read that memory */
} rdmud_answer_status_t;

typedef struct rdmud_answer {
    uint32_t id;
    uint32_t status; /* an rdmud_answer_status_t */
} rdmud_answer_t;

typedef struct rdmud_offer {
    rdmud_rc_token_t token;
    uint16_t port;        /* which of a handle's remote keys is for this connection */
    uint16_t max_message; /* the longest packet that the connection may carry to that port */
} rdmud_offer_t;

enum {
    RDMUD_MAX_RANGES = (RDMUD_MIN_MTU - sizeof(rdmud_header_t)) / sizeof(rdmud_range_t),
    RDMUD_FRAGMENT_OVERHEAD = sizeof(rdmud_header_t) + sizeof(rdmud_fragment_t),
    RDMUD_EXTENDED = 1 << 15,   /* no record is this long */
    RDMUD_SMALL_MESSAGE = 8000, /* bytes; a longer message may need an RTS */
    RDMUD_SUBFLOW_SHIFT = 29,   /* the three highest bits of a sender's rank number its subflow */
    RDMUD_STAMP_SHIFT = 6,      /* stamps count 64 ns, and wrap after 275 s */
};

_Static_assert(32 == sizeof(rdmud_header_t), "an 8-byte MPI message must fit 60 inline bytes");

/* Overwrites the end of a header with its form for a connection, so that what follows stays in
 * place. Returns how many bytes at the front no longer belong to the packet. */
static inline uint32_t rdmud_header_shorten(rdmud_header_t *header, bool is_extended)
{
    const struct {
        rdmud_short_header_t numbers;
        rdmud_extension_t extension;
    } form = {{header->seq, header->ack},
              {(uint16_t) (RDMUD_EXTENDED | header->kind << 8 | header->flags), header->credit}};
    uint32_t length = is_extended ? sizeof(form) : sizeof(form.numbers);
    memcpy((uint8_t *) (header + 1) - length, &form, length);
    return (uint32_t) sizeof(*header) - length;
}

static inline rdmud_fragment_t rdmud_fragment(uint32_t offset, uint32_t total, uint16_t tag)
{
    return offset | (uint64_t) total << 24 | (uint64_t) tag << 48;
}

static inline uint32_t rdmud_fragment_offset(rdmud_fragment_t fragment)
{
    return fragment & 0xffffff;
}

static inline uint32_t rdmud_fragment_total(rdmud_fragment_t fragment)
{
    return fragment >> 24 & 0xffffff;
}

static inline uint16_t rdmud_fragment_tag(rdmud_fragment_t fragment)
{
    return (uint16_t) (fragment >> 48);
}

static inline unsigned rdmud_subflow_of(rdmud_name_t name)
{
    return (uint32_t) name >> RDMUD_SUBFLOW_SHIFT;
}

/* Returns `name` with the subflow number of `other`. */
static inline rdmud_name_t rdmud_name_on_subflow(rdmud_name_t name, rdmud_name_t other)
{
    return name ^ ((name ^ other) & UINT32_MAX << RDMUD_SUBFLOW_SHIFT);
}

/* Converts a time for a field of rdmud_ack_delay_t. */
static inline uint16_t rdmud_wire_microseconds(uint64_t nanoseconds)
{
    return (uint16_t) RDMUD_MIN(nanoseconds / 1000, UINT16_MAX);
}

static inline bool rdmud_seq_before(uint32_t a, uint32_t b)
{
    return (int32_t) (a - b) < 0;
}

/* Reads a record from a packet, where it need not be aligned. */
static inline rdmud_record_t rdmud_record_at(const uint8_t *place)
{
    rdmud_record_t record;
    memcpy(&record, place, sizeof(record));
    return record;
}

#endif
