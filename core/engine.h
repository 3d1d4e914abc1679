/* The engine: exactly-once, ordered messages to any number of peers, over lossy links.
 *
 * It does no I/O but through its links, reads no clock, takes no lock and never calls upwards:
 * its user makes one call at a time, hands in the time, and pulls events. One round of progress is
 * rdmud_engine_poll, then rdmud_engine_next_event until it returns false, then rdmud_engine_flush.
 * docs/protocol.md describes what happens on the wire. */
#ifndef RDMUD_ENGINE_H
#define RDMUD_ENGINE_H

#include "core/counters.h"
#include "link/link.h"

#include <string.h>

/* Nanoseconds on a clock that never goes back. */
typedef uint64_t rdmud_time_t;
#define RDMUD_MICROSECOND UINT64_C(1000)
#define RDMUD_MILLISECOND UINT64_C(1000000)
#define RDMUD_SECOND UINT64_C(1000000000)
#define RDMUD_NEVER UINT64_MAX

enum {
    RDMUD_MAX_LINKS = 16,
    RDMUD_MAX_PATHS = 8, /* to one peer */
    RDMUD_UNKNOWN_PATH = RDMUD_MAX_PATHS,
    RDMUD_MAX_MESSAGE = 1 << 23, /* bytes */
    RDMUD_MAX_WINDOW = 8192,     /* packets */
    RDMUD_MAX_SEGMENT = 1 << 22, /* bytes of a put or get: each must fit a message if need be */
};

typedef struct rdmud_engine rdmud_engine_t;
typedef struct rdmud_peer rdmud_peer_t;

typedef struct rdmud_engine_config {
    rdmud_name_t name;
    uint32_t key;             /* random; peers must quote it */
    uint32_t window;          /* most packets in flight to one peer, 2 to RDMUD_MAX_WINDOW */
    size_t buffer_budget;     /* bytes each for copied sends, early packets and unread messages */
    bool pack_bursts;         /* needs a user who flushes by rdmud_engine_deadline */
    bool watches_spare_links; /* the user sleeps on those of rdmud_engine_spares_link */
    rdmud_time_t min_timeout; /* least slack, over the round trip, before a probe */
    rdmud_time_t max_timeout; /* where the back-off between probes stops */
    rdmud_time_t contact_timeout;  /* silence before RDMUD_EVENT_UNREACHABLE; 0: never */
    rdmud_time_t silence_warning;  /* silence before RDMUD_EVENT_SILENT; 0: never */
    rdmud_time_t finalize_timeout; /* silence before a closing engine gives up on a peer */
    uint32_t segment_size;         /* where puts and gets are cut, 8 to RDMUD_MAX_SEGMENT bytes */
    uint32_t rc_max; /* most connections; promotion.h explains the next two, which are not 0 */
    uint32_t rc_threshold;
    rdmud_time_t rc_half_life;
    void (*on_shortage)(void); /* may be NULL; some work must wait for memory */
    /* May be NULL. Like memcpy, but returns false if `from` cannot be read. */
    bool (*copy_safely)(void *to, const void *from, size_t length);
} rdmud_engine_config_t;

/* One of our links, and an address of a peer that it may reach. */
typedef struct rdmud_candidate {
    rdmud_link_t *link;
    rdmud_address_t address;
    bool is_last_resort; /* taken only after the others have been silent for seconds */
} rdmud_candidate_t;

/* What a peer published, and the ways to it. Both sides should list them in the same order. */
typedef struct rdmud_contact {
    rdmud_name_t name;
    uint32_t key;
    bool always_answers; /* even while it computes; otherwise first contact has no deadline */
    int path_count;
    int rail_count; /* large messages are striped over the first so many paths */
    rdmud_candidate_t paths[RDMUD_MAX_PATHS]; /* best first */
} rdmud_contact_t;

/* Messages of one lane arrive in the order sent. Bulk yields to ordered, packet by packet. */
typedef enum rdmud_lane {
    RDMUD_LANE_ORDERED,
    RDMUD_LANE_BULK,
    RDMUD_LANE_COUNT,
} rdmud_lane_t;

/* A message sent from the caller's memory. The engine reads the struct and the pieces until it
 * returns them in RDMUD_EVENT_SENT. */
typedef struct rdmud_send {
    rdmud_piece_t pieces[2]; /* either may be empty; at most RDMUD_MAX_MESSAGE bytes together */
    uint16_t tag;
    uint8_t lane;    /* an rdmud_lane_t */
    bool may_stripe; /* a bulk message that need not keep its order */

    /* The rest is the engine's. */
    uint8_t kind;
    bool copied;
    bool is_control;
    bool queued;
    uint32_t length;
    uint32_t cursor;  /* bytes that have been given sequence numbers */
    uint32_t unacked; /* packets */
    struct rdmud_send *next;
} rdmud_send_t;

/* Copies the pieces, one after the other. */
static inline void rdmud_send_gather(const rdmud_send_t *send, uint8_t *bytes)
{
    for (int i = 0; i < 2; i++) {
        if (0 != send->pieces[i].length) {
            memcpy(bytes, send->pieces[i].base, send->pieces[i].length);
            bytes += send->pieces[i].length;
        }
    }
}

typedef enum rdmud_event_kind {
    RDMUD_EVENT_MESSAGE,     /* peer, tag, data, length */
    RDMUD_EVENT_SENT,        /* send: acknowledged, or the peer has finished and left */
    RDMUD_EVENT_RMA,         /* rma: finished, as its status tells */
    RDMUD_EVENT_SILENT,      /* peer: at most once for each; the engine keeps trying */
    RDMUD_EVENT_UNREACHABLE, /* peer: it has never answered; once, and the engine keeps trying */
    RDMUD_EVENT_MOVED,       /* peer: its traffic has taken another path */
    RDMUD_EVENT_NARROWED,    /* peer: its path drops large packets, so smaller ones are sent */
    RDMUD_EVENT_LEFT,        /* peer: it belongs to another job, and has finalized */
} rdmud_event_kind_t;

typedef struct rdmud_event {
    rdmud_event_kind_t kind;
    uint16_t tag;
    uint32_t length;
    const void *data; /* may be unaligned */
    rdmud_peer_t *peer;
    rdmud_send_t *send;
    struct rdmud_rma *rma;
    struct rdmud_parcel *parcel; /* the engine's, */
    rdmud_arrival_t *arrival;    /* as is this */
} rdmud_event_t;

/* Returns NULL when out of memory. */
rdmud_engine_t *rdmud_engine_create(const rdmud_engine_config_t *config);

/* Frees everything, in any state, and returns what it borrowed. The links stay open. */
void rdmud_engine_destroy(rdmud_engine_t *engine);

/* Adds a started link with its connections, at most RDMUD_MAX_LINKS times. The link must outlive
 * the engine. */
void rdmud_engine_add_link(rdmud_engine_t *engine, rdmud_link_t *link);

/* Whether the link has ever been a peer's path. */
bool rdmud_engine_uses_link(const rdmud_engine_t *engine, const rdmud_link_t *link);

/* Whether it is a UDP link that never has: polling it would cost a system call for nothing. */
bool rdmud_engine_spares_link(const rdmud_engine_t *engine, const rdmud_link_t *link);

/* Finds or makes the peer and sets its paths; sends nothing. A name gives the same peer,
 * also if its packets came first, until that is removed. Returns 0 or an errno value. */
int rdmud_engine_connect(rdmud_engine_t *engine, const rdmud_contact_t *contact,
                         rdmud_peer_t **connected);

/* The peer that rdmud_engine_connect has given for this name, or NULL. */
rdmud_peer_t *rdmud_engine_find(const rdmud_engine_t *engine, rdmud_name_t name);

/* For a process that is known to have finalized: finishes whatever waits for it. Those messages are
 * not counted as abandoned, since it had drained and so had all that it wanted. */
void rdmud_engine_abandon(rdmud_engine_t *engine, rdmud_name_t name, rdmud_time_t now);

/* Whether nothing is under way with the process, and no event that is yet to be taken names it. */
bool rdmud_engine_may_remove(const rdmud_engine_t *engine, rdmud_name_t name);

/* Frees the peer, if there is one, when that allows it and every event taken has been finished.
 * The name may then belong to a new process, so a late copy of one of the old process's first
 * packets would be delivered again: wait for those to die out after RDMUD_EVENT_LEFT. */
void rdmud_engine_remove(rdmud_engine_t *engine, rdmud_name_t name);

/* Has the links free what they hold only for peers that were removed. Visits every peer. */
void rdmud_engine_prune_routes(rdmud_engine_t *engine);

rdmud_name_t rdmud_peer_name(const rdmud_peer_t *peer);

/* A pointer of the user's, NULL at first. The engine never looks at it. */
void **rdmud_peer_user(rdmud_peer_t *peer);

/* Starts a copied message in the ordered lane, and returns where its `length` bytes go. The next
 * call on the engine must be rdmud_send_commit. Returns NULL, with nothing changed, when copies
 * have used up memory, their budget or this peer's share of it; rdmud_send_post still works then.
 */
void *rdmud_send_reserve(rdmud_engine_t *engine, rdmud_peer_t *peer, uint16_t tag, size_t length,
                         rdmud_time_t now);

/* Sends the reserved message, or leaves it to share a packet. Returns false when full packets
 * wait for the peer's window, which a poll may open. */
bool rdmud_send_commit(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* Sends without a copy. Returns false, with nothing changed, only when out of memory. */
bool rdmud_send_post(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_send_t *send,
                     rdmud_time_t now);

/* Takes in one batch from each link, and returns how much came. A link that has been quiet
 * for long is polled only every few microseconds, or never if the user watches it, unless
 * `every_link` is set. Without that, a lone message lets the other links wait as long. */
int rdmud_engine_poll(rdmud_engine_t *engine, bool every_link, rdmud_time_t now);

/* Takes the next event, if there is one. A message stays valid until rdmud_engine_finish_event,
 * and any other call may come in between, this one included. */
bool rdmud_engine_next_event(rdmud_engine_t *engine, rdmud_event_t *event);
void rdmud_engine_finish_event(rdmud_engine_t *engine, const rdmud_event_t *event);

/* For a user who polls but cannot take events now: copies the waiting messages, so that the links
 * get their buffers back. Once the copies near their budget, senders are told to wait. */
void rdmud_engine_shelve(rdmud_engine_t *engine);

/* Sends what is due: packed messages, what the windows now allow, repairs, probes and acks. */
void rdmud_engine_flush(rdmud_engine_t *engine, rdmud_time_t now);

/* No later than when rdmud_engine_flush next has work, unless a packet arrives or a message is sent
 * first: 0 if it has some now, RDMUD_NEVER if nothing is pending. */
rdmud_time_t rdmud_engine_deadline(const rdmud_engine_t *engine);

/* For closing without knowing that the peers close too. One may just be computing, stopped or cut
 * off, so its silence is borne for `contact_timeout` if that is longer, or for ever if 0. */
void rdmud_engine_be_patient(rdmud_engine_t *engine);

/* Closing: call this, make progress until rdmud_engine_drained, then call rdmud_engine_leave.
 * From here on, what waits for a peer that stays silent for `finalize_timeout` is abandoned. */
void rdmud_engine_begin_close(rdmud_engine_t *engine, rdmud_time_t now);

/* True when no message waits to be sent or acknowledged, and every connection has drained. */
bool rdmud_engine_drained(const rdmud_engine_t *engine);

/* Tells the peers that may still wait for an ack that this engine is gone. */
void rdmud_engine_leave(rdmud_engine_t *engine, rdmud_time_t now);

const rdmud_counters_t *rdmud_engine_counters(const rdmud_engine_t *engine);

#endif
