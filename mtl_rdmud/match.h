/* MPI tag matching: receives that wait for a message, and messages that wait for a receive.
 *
 * Each is a list in order of arrival, and that alone serves while it is short or is matched from
 * its head. Otherwise hash indexes are built beside it (match_index.h), and every operation takes
 * amortised constant time. Nothing fails: without memory for an index, the list is searched.
 *
 * The caller owns the nodes, which need no initialising and must not move while queued.
 * Nothing here locks. */
#ifndef RDMUD_MATCH_H
#define RDMUD_MATCH_H

#include "link/link.h"
#include "mtl_rdmud/match_index.h"

enum {
    /* A list of at most this many entries is searched without an index. */
    RDMUD_MATCH_SHORT = 12,
    /* When a list grows to this length, the indexes that were last used are rebuilt at once, while
     * the entries are still in the cache. */
    RDMUD_MATCH_LONG = 256,
};

typedef struct rdmud_posted {
    rdmud_match_entry_t entry;
    rdmud_match_link_t link;
    uint64_t serial; /* orders the receives in the index */
} rdmud_posted_t;

typedef struct rdmud_unexpected {
    rdmud_match_entry_t entry;
    rdmud_match_link_t links[RDMUD_PATTERN_KINDS];
} rdmud_unexpected_t;

typedef struct rdmud_match_list {
    rdmud_match_entry_t *head;
    rdmud_match_entry_t *tail;
    size_t count;
    uint8_t indexed; /* a bit for each index that exists; it then covers the whole list */
    uint8_t wanted;  /* and for each that was searched since the list last grew long */
} rdmud_match_list_t;

/* All zero is empty, and an empty matcher holds no memory. */
typedef struct rdmud_matcher {
    rdmud_match_list_t posted;
    rdmud_match_list_t unexpected;
    uint64_t steps; /* entries and buckets visited outside the inline paths */
    uint64_t next_serial;
    size_t posted_of_kind[RDMUD_PATTERN_KINDS]; /* in the index */
    rdmud_match_index_t posted_index;
    rdmud_match_index_t unexpected_index[RDMUD_PATTERN_KINDS];
} rdmud_matcher_t;

/* The out-of-line parts of the functions below. */
void rdmud_match_index_posted(rdmud_matcher_t *matcher, rdmud_posted_t *receive);
void rdmud_match_unindex_posted(rdmud_matcher_t *matcher, rdmud_posted_t *receive);
rdmud_match_entry_t *rdmud_match_search_posted(rdmud_matcher_t *matcher, rdmud_envelope_t envelope);
void rdmud_match_index_unexpected(rdmud_matcher_t *matcher, rdmud_unexpected_t *message);
void rdmud_match_unindex_unexpected(rdmud_matcher_t *matcher, rdmud_unexpected_t *message);
rdmud_match_entry_t *rdmud_match_search_unexpected(rdmud_matcher_t *matcher,
                                                   rdmud_envelope_t pattern);

static inline bool rdmud_matches(rdmud_envelope_t pattern, rdmud_envelope_t envelope)
{
    return (RDMUD_ANY_TAG == pattern.tag ? envelope.tag >= 0 : pattern.tag == envelope.tag)
           && (pattern.source == envelope.source || RDMUD_ANY_SOURCE == pattern.source)
           && pattern.cid == envelope.cid;
}

/* Returns whether the indexes need attention. */
static inline bool rdmud_match_list_append(rdmud_match_list_t *list, rdmud_match_entry_t *entry,
                                           rdmud_envelope_t envelope)
{
    entry->envelope = envelope;
    entry->queued = true;
    entry->next = NULL;
    entry->previous = list->tail;
    *(NULL == list->tail ? &list->head : &list->tail->next) = entry;
    list->tail = entry;
    return RDMUD_MATCH_LONG == ++list->count || 0 != list->indexed;
}

/* Also returns whether the indexes need attention. */
static inline bool rdmud_match_list_unlink(rdmud_match_list_t *list, rdmud_match_entry_t *entry)
{
    *(NULL == entry->previous ? &list->head : &entry->previous->next) = entry->next;
    *(NULL == entry->next ? &list->tail : &entry->next->previous) = entry->previous;
    entry->queued = false;
    list->count--;
    return 0 != list->indexed;
}

/* Posted receives. A node's pattern stays readable in `entry.envelope`. */

static inline void rdmud_match_add_posted(rdmud_matcher_t *matcher, rdmud_posted_t *receive,
                                          rdmud_envelope_t pattern)
{
    if (RDMUD_UNLIKELY(rdmud_match_list_append(&matcher->posted, &receive->entry, pattern))) {
        rdmud_match_index_posted(matcher, receive);
    }
}

/* For a node that may be asked whether it is posted without ever having been added. */
static inline void rdmud_match_mark_unposted(rdmud_posted_t *receive)
{
    receive->entry.queued = false;
}

static inline bool rdmud_match_is_posted(const rdmud_posted_t *receive)
{
    return receive->entry.queued;
}

/* The receive must be posted. */
static inline void rdmud_match_remove_posted(rdmud_matcher_t *matcher, rdmud_posted_t *receive)
{
    if (RDMUD_UNLIKELY(rdmud_match_list_unlink(&matcher->posted, &receive->entry))) {
        rdmud_match_unindex_posted(matcher, receive);
    }
}

/* Returns the earliest receive that matches an arriving message, or NULL. */
static inline rdmud_posted_t *rdmud_match_find_posted(rdmud_matcher_t *matcher,
                                                      rdmud_envelope_t envelope)
{
    rdmud_match_entry_t *entry = matcher->posted.head;
    if (NULL != entry && !rdmud_matches(entry->envelope, envelope)) {
        entry = NULL == entry->next ? NULL : rdmud_match_search_posted(matcher, envelope);
    }
    return (rdmud_posted_t *) entry;
}

/* Does the same, and removes that receive. */
static inline rdmud_posted_t *rdmud_match_take_posted(rdmud_matcher_t *matcher,
                                                      rdmud_envelope_t envelope)
{
    rdmud_posted_t *receive = rdmud_match_find_posted(matcher, envelope);
    if (NULL != receive) {
        rdmud_match_remove_posted(matcher, receive);
    }
    return receive;
}

/* Removes and returns the earliest receive of all, or NULL. */
static inline rdmud_posted_t *rdmud_match_take_any_posted(rdmud_matcher_t *matcher)
{
    rdmud_posted_t *receive = (rdmud_posted_t *) matcher->posted.head;
    if (NULL != receive) {
        rdmud_match_remove_posted(matcher, receive);
    }
    return receive;
}

/* Unexpected messages. A node's envelope stays readable in `entry.envelope`. */

static inline void rdmud_match_add_unexpected(rdmud_matcher_t *matcher, rdmud_unexpected_t *message,
                                              rdmud_envelope_t envelope)
{
    if (RDMUD_UNLIKELY(rdmud_match_list_append(&matcher->unexpected, &message->entry, envelope))) {
        rdmud_match_index_unexpected(matcher, message);
    }
}

/* Returns the earliest message that matches, or NULL, and leaves it queued. */
static inline rdmud_unexpected_t *rdmud_match_find_unexpected(rdmud_matcher_t *matcher,
                                                              rdmud_envelope_t pattern)
{
    rdmud_match_entry_t *entry = matcher->unexpected.head;
    if (NULL != entry && !rdmud_matches(pattern, entry->envelope)) {
        entry = NULL == entry->next ? NULL : rdmud_match_search_unexpected(matcher, pattern);
    }
    return (rdmud_unexpected_t *) entry;
}

/* Removes a queued message and returns it. NULL passes through. */
static inline rdmud_unexpected_t *rdmud_match_remove_unexpected(rdmud_matcher_t *matcher,
                                                                rdmud_unexpected_t *message)
{
    if (NULL != message
        && RDMUD_UNLIKELY(rdmud_match_list_unlink(&matcher->unexpected, &message->entry))) {
        rdmud_match_unindex_unexpected(matcher, message);
    }
    return message;
}

/* Removes and returns the earliest message that matches, or NULL. */
static inline rdmud_unexpected_t *rdmud_match_take_unexpected(rdmud_matcher_t *matcher,
                                                              rdmud_envelope_t pattern)
{
    return rdmud_match_remove_unexpected(matcher, rdmud_match_find_unexpected(matcher, pattern));
}

/* Removes and returns the earliest message of all, or NULL. */
static inline rdmud_unexpected_t *rdmud_match_take_any_unexpected(rdmud_matcher_t *matcher)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that a removed head is replaced */
    return rdmud_match_remove_unexpected(matcher, (rdmud_unexpected_t *) matcher->unexpected.head);
}

#endif
