/* When the lists are indexed, and how the indexes are searched.
 *
 * Receives share one index, keyed by their patterns as they are: a message looks up each of the
 * four patterns that it could match, and takes the earliest. Messages have an index for each kind
 * of pattern in use, so that a receive needs one look-up. */
#include "mtl_rdmud/match.h"

enum {
    /* The indexes are dropped when a list shrinks to this length. It lies well below
     * RDMUD_MATCH_SHORT, so that they are not dropped and rebuilt over and over. */
    UNINDEXED_COUNT = 4,
    POSTED_INDEX = 1, /* its bit in `indexed` and `wanted` */
};

/* The indexes to build now, ahead of the search that is likely to need them. */
static unsigned indexes_due(rdmud_match_list_t *list)
{
    if (RDMUD_MATCH_LONG != list->count) {
        return 0;
    }
    unsigned due = list->wanted & ~list->indexed;
    list->wanted = 0;
    return due;
}

static void insert_posted(rdmud_matcher_t *matcher, rdmud_posted_t *receive)
{
    receive->serial = matcher->next_serial++;
    matcher->posted_of_kind[rdmud_pattern_kind(receive->entry.envelope)]++;
    rdmud_match_index_insert(&matcher->posted_index, &receive->entry);
}

static void build_posted_index(rdmud_matcher_t *matcher)
{
    if (!rdmud_match_index_open(&matcher->posted_index, 0, offsetof(rdmud_posted_t, link),
                                &matcher->steps)) {
        return;
    }
    matcher->posted.indexed = POSTED_INDEX;
    matcher->steps += matcher->posted.count;
    for (unsigned kind = 0; kind < RDMUD_PATTERN_KINDS; kind++) {
        matcher->posted_of_kind[kind] = 0;
    }
    for (rdmud_match_entry_t *entry = matcher->posted.head; NULL != entry; entry = entry->next) {
        insert_posted(matcher, (rdmud_posted_t *) entry);
    }
}

void rdmud_match_index_posted(rdmud_matcher_t *matcher, rdmud_posted_t *receive)
{
    if (0 != matcher->posted.indexed) {
        insert_posted(matcher, receive);
    }
    if (0 != indexes_due(&matcher->posted)) {
        build_posted_index(matcher);
    }
}

void rdmud_match_unindex_posted(rdmud_matcher_t *matcher, rdmud_posted_t *receive)
{
    if (matcher->posted.count <= UNINDEXED_COUNT) {
        rdmud_match_index_close(&matcher->posted_index);
        matcher->posted.indexed = 0;
        return;
    }
    matcher->posted_of_kind[rdmud_pattern_kind(receive->entry.envelope)]--;
    rdmud_match_index_remove(&matcher->posted_index, &receive->entry);
}

static rdmud_match_entry_t *look_up_posted(rdmud_matcher_t *matcher, rdmud_envelope_t envelope)
{
    rdmud_posted_t *earliest = NULL;
    for (unsigned kind = 0; kind < RDMUD_PATTERN_KINDS; kind++) {
        if (0 == matcher->posted_of_kind[kind]) {
            continue;
        }
        rdmud_posted_t *receive = (rdmud_posted_t *) rdmud_match_index_find(
            &matcher->posted_index, rdmud_match_key(envelope, kind));
        if (NULL != receive && rdmud_matches(receive->entry.envelope, envelope)
            && (NULL == earliest || receive->serial < earliest->serial)) {
            earliest = receive;
        }
    }
    return (rdmud_match_entry_t *) earliest;
}

rdmud_match_entry_t *rdmud_match_search_posted(rdmud_matcher_t *matcher, rdmud_envelope_t envelope)
{
    rdmud_match_list_t *list = &matcher->posted;
    if (list->count > RDMUD_MATCH_SHORT && 0 == list->indexed) {
        build_posted_index(matcher);
    }
    if (0 != list->indexed) {
        list->wanted = POSTED_INDEX;
        return look_up_posted(matcher, envelope);
    }
    rdmud_match_entry_t *entry = list->head->next;
    for (; NULL != entry && !rdmud_matches(entry->envelope, envelope); entry = entry->next) {
        matcher->steps++;
    }
    return entry;
}

/* Those of `kinds` whose patterns can match the message. */
static unsigned kinds_matching(const rdmud_match_entry_t *message, unsigned kinds)
{
    return message->envelope.tag >= 0 ? kinds : kinds & (1U << 0 | 1U << RDMUD_WILD_SOURCE);
}

/* Takes the lowest member out of a set that is not empty. */
static unsigned take_kind(unsigned *kinds)
{
    unsigned kind = (unsigned) __builtin_ctz(*kinds);
    *kinds &= *kinds - 1;
    return kind;
}

static void insert_unexpected(rdmud_matcher_t *matcher, rdmud_match_entry_t *message,
                              unsigned kinds)
{
    for (kinds = kinds_matching(message, kinds); 0 != kinds;) {
        rdmud_match_index_insert(&matcher->unexpected_index[take_kind(&kinds)], message);
    }
}

static void build_unexpected_index(rdmud_matcher_t *matcher, unsigned kind)
{
    rdmud_match_list_t *list = &matcher->unexpected;
    size_t link_offset = offsetof(rdmud_unexpected_t, links) + kind * sizeof(rdmud_match_link_t);
    if (!rdmud_match_index_open(&matcher->unexpected_index[kind], kind, link_offset,
                                &matcher->steps)) {
        return;
    }
    list->indexed |= 1U << kind;
    matcher->steps += list->count;
    for (rdmud_match_entry_t *entry = list->head; NULL != entry; entry = entry->next) {
        insert_unexpected(matcher, entry, 1U << kind);
    }
}

void rdmud_match_index_unexpected(rdmud_matcher_t *matcher, rdmud_unexpected_t *message)
{
    insert_unexpected(matcher, &message->entry, matcher->unexpected.indexed);
    for (unsigned kinds = indexes_due(&matcher->unexpected); 0 != kinds;) {
        build_unexpected_index(matcher, take_kind(&kinds));
    }
}

void rdmud_match_unindex_unexpected(rdmud_matcher_t *matcher, rdmud_unexpected_t *message)
{
    rdmud_match_list_t *list = &matcher->unexpected;
    if (list->count <= UNINDEXED_COUNT) {
        for (unsigned kinds = list->indexed; 0 != kinds;) {
            rdmud_match_index_close(&matcher->unexpected_index[take_kind(&kinds)]);
        }
        list->indexed = 0;
        return;
    }
    for (unsigned kinds = kinds_matching(&message->entry, list->indexed); 0 != kinds;) {
        rdmud_match_index_remove(&matcher->unexpected_index[take_kind(&kinds)], &message->entry);
    }
}

rdmud_match_entry_t *rdmud_match_search_unexpected(rdmud_matcher_t *matcher,
                                                   rdmud_envelope_t pattern)
{
    rdmud_match_list_t *list = &matcher->unexpected;
    unsigned kind = rdmud_pattern_kind(pattern);
    if (list->count > RDMUD_MATCH_SHORT && 0 == (list->indexed & 1U << kind)) {
        build_unexpected_index(matcher, kind);
    }
    if (0 != (list->indexed & 1U << kind)) {
        list->wanted |= 1U << kind;
        return rdmud_match_index_find(&matcher->unexpected_index[kind],
                                      rdmud_match_key(pattern, 0));
    }
    rdmud_match_entry_t *entry = list->head->next;
    for (; NULL != entry && !rdmud_matches(pattern, entry->envelope); entry = entry->next) {
        matcher->steps++;
    }
    return entry;
}
