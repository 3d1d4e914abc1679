/* The engine delivers messages exactly once and in order, to any number of peers, over lossy
 * links.
 *
 * It does no I/O except through its links, reads no clock, takes no lock and never calls
 * upwards. Its user makes one call at a time, passes in the time, and pulls events. One round of
 * progress is rdmud_engine_poll, then rdmud_engine_next_event until it returns false, then
 * rdmud_engine_flush. docs/protocol.md describes what happens on the wire.
 *
 * This header, with the ones that it includes, is all that the components see of the core. */
#ifndef RDMUD_ENGINE_H
#define RDMUD_ENGINE_H

#include "core/counters.h"
#include "core/rma.h"
#include "core/types.h"
#include "core/util/queue.h"

#include <string.h>

/* With `pack_bursts`, the user must flush within this time of rdmud_packing_held_since. */
#define RDMUD_LONGEST_HOLD (150 * RDMUD_MICROSECOND)

typedef struct rdmud_engine_config {
    rdmud_name_t name;
    uint32_t key;                  /* a random number that peers must put in their packets */
    uint32_t window;               /* most packets in flight to one peer, 2 to RDMUD_MAX_WINDOW */
    size_t buffer_budget;          /* bytes each for copies, reorder buffers and unread messages */
    size_t pinning_budget;         /* bytes that may be pinned to hold those copies */
    bool pack_bursts;              /* messages may be held back, as send/packing.h says */
    bool watches_spare_links;      /* the user waits on the links of rdmud_engine_spares_link */
    rdmud_time_t min_timeout;      /* the least that the PTO adds to the mean RTT */
    rdmud_time_t max_timeout;      /* the longest PTO, at which the back-off stops */
    rdmud_time_t contact_timeout;  /* silence before RDMUD_EVENT_UNREACHABLE; 0: never */
    rdmud_time_t silence_warning;  /* silence before RDMUD_EVENT_SILENT; 0: never */
    rdmud_time_t silence_timeout;  /* silence before RDMUD_EVENT_TIMED_OUT; 0: never */
    rdmud_time_t finalize_timeout; /* silence before a closing engine gives up on a peer */
    uint32_t segment_size;         /* where puts and gets are cut, 8 to RDMUD_MAX_SEGMENT bytes */
    uint32_t rc_max;               /* the most RC connections */
    /* rc/heat.h and rc/promotion.h explain these two. Neither may be 0. */
    uint32_t rc_threshold;
    rdmud_time_t rc_half_life;
    /* Called when some work has to wait for memory. It may be NULL. */
    void (*on_shortage)(void);
    /* Works like memcpy, but returns false if `from` cannot be read. It may be NULL. */
    bool (*copy_safely)(void *to, const void *from, size_t length);
} rdmud_engine_config_t;

/* One of our links, and an address of a peer that it may reach. */
typedef struct rdmud_candidate {
    rdmud_link_t *link;
    rdmud_address_t address;
    bool is_last_resort; /* taken only after the others have been silent for seconds */
} rdmud_candidate_t;

/* What a peer has published, and the paths to it. Both sides should list the paths in the same
 * order. */
typedef struct rdmud_contact {
    rdmud_name_t name;
    uint32_t key;
    /* The peer answers even while it computes. Otherwise first contact has no deadline. */
    bool always_answers;
    int path_count;
    int rail_count; /* large messages are striped over this many of the first paths */
    rdmud_candidate_t paths[RDMUD_MAX_PATHS]; /* best first */
} rdmud_contact_t;

/* The messages of one lane arrive in the order in which they were sent. The bulk lane yields to
 * the ordered lane, packet by packet. */
typedef enum rdmud_lane {
    RDMUD_LANE_ORDERED,
    RDMUD_LANE_BULK,
    RDMUD_LANE_COUNT,
} rdmud_lane_t;

/* A message sent from the caller's memory. The engine reads the struct and the pieces until it
 * returns them in RDMUD_EVENT_SENT. */
typedef struct rdmud_send {
    rdmud_piece_t pieces[2]; /* either may be empty; at most RDMUD_MAX_MESSAGE bytes together */
    /* Holds the second piece, and may be NULL. Where it is pinned, an adapter gathers from it. */
    const struct rdmud_region *region;
    uint16_t tag;
    uint8_t lane;    /* an rdmud_lane_t */
    bool may_stripe; /* a bulk message that need not keep its order */

    /* The remaining fields belong to the engine. */
    uint8_t kind;
    bool copied;
    bool is_control;
    bool queued;
    uint32_t length;
    uint32_t unwritten; /* bytes at the end of a copy that its maker has yet to write */
    uint32_t cursor;    /* bytes that have been given sequence numbers */
    uint32_t unacked;   /* packets that have a sequence number but no ack */
    struct rdmud_send *next;
} rdmud_send_t;

/* Copies the two pieces to `bytes`, one after the other. */
static inline void rdmud_send_gather(const rdmud_send_t *send, uint8_t *bytes)
{
    for (int i = 0; i < 2; i++) {
        if (0 != send->pieces[i].length) {
            memcpy(bytes, send->pieces[i].base, send->pieces[i].length);
            bytes += send->pieces[i].length;
        }
    }
}

enum {
    RDMUD_PLACEABLE_TAG = 256,
    RDMUD_HEAD_SIZE = 64,
};

typedef enum rdmud_placement_stage {
    RDMUD_PLACEMENT_OFFERED,
    RDMUD_PLACEMENT_DONE,
    RDMUD_PLACEMENT_CUT, /* the sender has left, so the rest will never come */
} rdmud_placement_stage_t;

/* A message with RDMUD_PLACEABLE_TAG that takes several packets may be offered to the user as soon
 * as it has begun to arrive, and the earlier messages have been taken. No later message is
 * delivered until that event is finished. If the user has set a cookie by then, the engine copies
 * the message straight to `place`, during any call, until a second event ends the placement.
 * Otherwise the message is delivered as usual once it is whole. */
typedef struct rdmud_placement {
    rdmud_placement_stage_t stage;
    uint32_t length;  /* of the whole message */
    const void *head; /* while it is offered: its first RDMUD_HEAD_SIZE bytes, perhaps unaligned */

    /* The user's answer. `place` gets `room` bytes from the offset `skip` on, which must lie within
     * the message. The other bytes are dropped. */
    void *cookie;
    void *place;
    uint32_t skip;
    uint32_t room;
} rdmud_placement_t;

/* Each kind is followed by the fields of rdmud_event_t that it sets. */
typedef enum rdmud_event_kind {
    RDMUD_EVENT_MESSAGE,     /* peer, tag, data, length; or if data is NULL, placement */
    RDMUD_EVENT_SENT,        /* send: acknowledged, or the peer has finished and left */
    RDMUD_EVENT_RMA,         /* rma: finished, as its status tells */
    RDMUD_EVENT_SILENT,      /* peer: it is silent; reported once, and the engine keeps trying */
    RDMUD_EVENT_UNREACHABLE, /* peer: it has never answered; otherwise as SILENT */
    RDMUD_EVENT_TIMED_OUT,   /* peer: it is silent for too long; otherwise as SILENT */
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
    rdmud_placement_t *placement;
    struct rdmud_buffer *buffer; /* private to the engine */
    rdmud_arrival_t *arrival;    /* private to the engine */
} rdmud_event_t;

/* Returns NULL when out of memory. */
rdmud_engine_t *rdmud_engine_create(const rdmud_engine_config_t *config);

/* Frees everything, in any state, and returns what it borrowed. The links stay open. */
void rdmud_engine_destroy(rdmud_engine_t *engine);

/* Adds a link that has been started, together with its connections. An engine takes at most
 * RDMUD_MAX_LINKS links, and they must outlive it. */
void rdmud_engine_add_link(rdmud_engine_t *engine, rdmud_link_t *link);

/* Whether the link has ever been a peer's path. */
bool rdmud_engine_uses_link(const rdmud_engine_t *engine, const rdmud_link_t *link);

/* Whether the link is UDP and has never been a peer's path. Polling such a standby link would
 * cost a system call for nothing. */
bool rdmud_engine_spares_link(const rdmud_engine_t *engine, const rdmud_link_t *link);

/* Finds or creates the peer and sets its paths, without sending anything. A name always gives
 * the same peer until that is removed, even if its packets came first. Returns 0 or an errno
 * value. */
int rdmud_engine_connect(rdmud_engine_t *engine, const rdmud_contact_t *contact,
                         rdmud_peer_t **connected);

/* The peer that rdmud_engine_connect has given for this name, or NULL. */
rdmud_peer_t *rdmud_engine_find(const rdmud_engine_t *engine, rdmud_name_t name);

/* Finishes whatever waits for a process that is known to have finalized or died, and takes no more
 * data from it. Those messages are not counted as abandoned, since it wants none of them. */
void rdmud_engine_abandon(rdmud_engine_t *engine, rdmud_name_t name, rdmud_time_t now);

/* Whether a datagram link has RDMA under way with the process. Abandoning cannot recall that, so
 * the adapter may use the local memory until polls have made this false. */
bool rdmud_engine_has_link_transfers(const rdmud_engine_t *engine, rdmud_name_t name);

/* Whether nothing is under way with the process, and no waiting event names it. */
bool rdmud_engine_may_remove(const rdmud_engine_t *engine, rdmud_name_t name);

/* Frees the peer, if there is one. rdmud_engine_may_remove must allow it, and every event that
 * was taken must have been finished. The name may then belong to a new process, so a late copy
 * of one of the old process's first packets would be delivered again. After RDMUD_EVENT_LEFT,
 * wait for such copies to die out. */
void rdmud_engine_remove(rdmud_engine_t *engine, rdmud_name_t name);

/* Lets the links free the routes that only removed peers used. It visits every peer. */
void rdmud_engine_prune_routes(rdmud_engine_t *engine);

rdmud_name_t rdmud_peer_name(const rdmud_peer_t *peer);

/* Returns the place of a pointer that the user may keep with the peer. It is NULL at first, and
 * the engine never looks at it. */
void **rdmud_peer_user(rdmud_peer_t *peer);

/* Starts a copied message in the ordered lane, and returns where its `length` bytes go. The next
 * call on the engine, apart from rdmud_send_write, must be rdmud_send_commit. Returns NULL, with
 * nothing changed, when copies have used up memory, their budget or this peer's share of it;
 * rdmud_send_post still works then.
 */
void *rdmud_send_reserve(rdmud_engine_t *engine, rdmud_peer_t *peer, uint16_t tag, size_t length,
                         rdmud_time_t now);

/* Copies the rest of the reserved message to `place`, which is where the caller has stopped
 * writing. Through an adapter, the front of a long message leaves while the rest is copied. */
void rdmud_send_write(rdmud_engine_t *engine, rdmud_peer_t *peer, uint8_t *place,
                      rdmud_piece_t rest, rdmud_time_t now);

/* Sends the reserved message, or leaves it to share a packet. Returns false when full packets
 * wait for the peer's window, which a poll may open. */
bool rdmud_send_commit(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* Sends without a copy. Returns false, with nothing changed, only when out of memory. */
bool rdmud_send_post(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_send_t *send,
                     rdmud_time_t now);

/* Takes in one batch from each link, and returns the number of arrivals and connection events.
 *
 * Unless `every_link` is set, two rules save polls. A link that has long been quiet is polled
 * only every few microseconds, or never if the user watches it. And when the busiest link gives
 * a message on the fast path, the other links may wait for the same few microseconds, or on a
 * connection for a few more such messages. */
int rdmud_engine_poll(rdmud_engine_t *engine, bool every_link, rdmud_time_t now);

/* Takes the next event, if there is one. A message stays valid until rdmud_engine_finish_event,
 * and any other call may come in between, this one included. */
bool rdmud_engine_next_event(rdmud_engine_t *engine, rdmud_event_t *event);
void rdmud_engine_finish_event(rdmud_engine_t *engine, const rdmud_event_t *event);

/* The same for a user who can act only on tags from `least_tag` up. It takes finished sends, and
 * operations that have succeeded, from anywhere in their queues. If `with_messages`, it also takes
 * messages, up to the first notice or message of a lower tag. */
bool rdmud_engine_next_tagged(rdmud_engine_t *engine, uint16_t least_tag, bool with_messages,
                              rdmud_event_t *event);

/* Whether that would return an event, with messages. */
bool rdmud_engine_has_tagged(const rdmud_engine_t *engine, uint16_t least_tag);

/* Copies the waiting messages, so that the links get their buffers back. This is for a user who
 * polls but cannot take events now. Once the copies near their budget, senders are told to wait.
 * The copied messages are not offered for placement. While an offer is open, nothing is copied. */
void rdmud_engine_shelve(rdmud_engine_t *engine);

/* Sends what is due: packed messages, what the windows now allow, repairs, probes and acks. */
void rdmud_engine_flush(rdmud_engine_t *engine, rdmud_time_t now);

/* Returns a time no later than the next at which rdmud_engine_flush has work, unless a packet
 * arrives or a message is sent first. That is 0 if it has work now, and RDMUD_NEVER if nothing
 * is pending. */
rdmud_time_t rdmud_engine_deadline(const rdmud_engine_t *engine);

/* Call this before closing if the peers are not known to be closing too. A silent peer may then
 * just be computing, stopped or cut off. The engine waits for it for `silence_timeout`, or else
 * for `contact_timeout`, or for ever if both are 0, and at least for `finalize_timeout`. */
void rdmud_engine_be_patient(rdmud_engine_t *engine);

/* To close an engine, call this, make progress until rdmud_engine_drained is true, and then call
 * rdmud_engine_leave. From here on, whatever waits for a peer that stays silent for
 * `finalize_timeout` is abandoned. */
void rdmud_engine_begin_close(rdmud_engine_t *engine, rdmud_time_t now);

/* True when no message waits to be sent or acknowledged, and every connection has drained. */
bool rdmud_engine_drained(const rdmud_engine_t *engine);

/* Sends FIN to the peers that may still wait for an ack, and to every peer of another job. */
void rdmud_engine_leave(rdmud_engine_t *engine, rdmud_time_t now);

const rdmud_counters_t *rdmud_engine_counters(const rdmud_engine_t *engine);

/* The rest gives read-only summaries of a peer, for reports and error messages. */

typedef struct rdmud_peer_way {
    const rdmud_link_t *link;
    /* The index among its contact's paths, or RDMUD_UNKNOWN_PATH if we only answer the way that
     * its packets came. */
    int path;
    uint32_t mtu;
    bool is_connected;
} rdmud_peer_way_t;

typedef struct rdmud_peer_view {
    rdmud_name_t name;
    rdmud_peer_way_t way;
    int rails; /* how many rails have carried its large messages */
    bool has_answered;
    bool has_carried;
    bool has_used_rc;
    uint64_t waiting_messages; /* sent to it, and not yet acknowledged */
    uint64_t waiting_bytes;
    uint64_t waiting_accesses; /* unfinished parts of puts, gets and atomics */
} rdmud_peer_view_t;

rdmud_peer_way_t rdmud_peer_way(const rdmud_peer_t *peer);

/* This takes time in proportion to what is waiting for the peer. */
rdmud_peer_view_t rdmud_peer_view(const rdmud_engine_t *engine, const rdmud_peer_t *peer);

/* Returns the peer after `peer`, in no particular order. NULL gives the first peer, and the last
 * peer gives NULL. */
const rdmud_peer_t *rdmud_engine_next_peer(const rdmud_engine_t *engine, const rdmud_peer_t *peer);

#endif
