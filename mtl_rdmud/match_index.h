/* The matcher's hash index: it finds the earliest entry with a given key.
 * An entry's key is its envelope, with the fields that the index ignores made wildcards. */
#ifndef RDMUD_MATCH_INDEX_H
#define RDMUD_MATCH_INDEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RDMUD_ANY_SOURCE = -1,
    RDMUD_ANY_TAG = -1, /* matches only tags from 0 up; other negative tags are ordinary */
};

/* What a message is matched by. A pattern is an envelope that may hold wildcards. */
typedef struct rdmud_envelope {
    uint32_t cid;
    int32_t source;
    int32_t tag;
} rdmud_envelope_t;

/* The kind of a pattern is the set of its wildcards. */
enum {
    RDMUD_WILD_SOURCE = 1,
    RDMUD_WILD_TAG = 2,
    RDMUD_PATTERN_KINDS = 4,
};

/* An envelope in a form that fits two registers. Compilers pass an rdmud_envelope_t through memory,
 * which stalls the processor. */
typedef struct rdmud_match_key {
    uint64_t cid_and_source;
    uint64_t tag;
} rdmud_match_key_t;

typedef struct rdmud_match_entry {
    struct rdmud_match_entry *next;
    struct rdmud_match_entry *previous;
    rdmud_envelope_t envelope;
    bool queued;
} rdmud_match_entry_t;

/* A bucket is one chain, in which the entries of a key form a group, earliest first. `back` runs
 * in a circle within the group, so a search passes a group of any size in one step. */
typedef struct rdmud_match_link {
    rdmud_match_entry_t *forward;
    rdmud_match_entry_t *back;
} rdmud_match_link_t;

typedef struct rdmud_match_index {
    rdmud_match_entry_t **buckets;
    uint64_t *steps;
    size_t keys;
    uint8_t bits;        /* there are 2^bits buckets */
    uint8_t ignored;     /* a kind of pattern */
    uint8_t link_offset; /* from an entry to its link in this index */
} rdmud_match_index_t;

static inline unsigned rdmud_pattern_kind(rdmud_envelope_t pattern)
{
    return (RDMUD_ANY_SOURCE == pattern.source ? RDMUD_WILD_SOURCE : 0)
           | (RDMUD_ANY_TAG == pattern.tag ? RDMUD_WILD_TAG : 0);
}

/* A wildcard has all bits set, so it is put in by an OR. */
static inline rdmud_match_key_t rdmud_match_key(rdmud_envelope_t envelope, unsigned wildcards)
{
    uint32_t source = (uint32_t) envelope.source | (wildcards & RDMUD_WILD_SOURCE ? UINT32_MAX : 0);
    uint32_t tag = (uint32_t) envelope.tag | (wildcards & RDMUD_WILD_TAG ? UINT32_MAX : 0);
    return (rdmud_match_key_t){(uint64_t) envelope.cid << 32 | source, tag};
}

/* Returns false if there is no memory. The index adds the work that it does to `*steps`. */
bool rdmud_match_index_open(rdmud_match_index_t *index, unsigned ignored, size_t link_offset,
                            uint64_t *steps);

/* Forgets whatever entries are left. */
void rdmud_match_index_close(rdmud_match_index_t *index);

/* The entry becomes the latest of its key. If the table cannot grow, its chains do. */
void rdmud_match_index_insert(rdmud_match_index_t *index, rdmud_match_entry_t *entry);

void rdmud_match_index_remove(rdmud_match_index_t *index, rdmud_match_entry_t *entry);

/* The earliest entry with that key, or NULL. */
rdmud_match_entry_t *rdmud_match_index_find(const rdmud_match_index_t *index,
                                            rdmud_match_key_t key);

#endif
