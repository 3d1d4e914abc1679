#include "mtl_rdmud/match_index.h"

#include <stdlib.h>

enum {
    LEAST_BITS = 6,
    MOST_BITS = 30,
    RESIZE_BITS = 2, /* a resize visits every key, mostly outside the cache, so few are made */
    SPARSE_BITS = 5, /* a table shrinks once it has 2^5 buckets for each key */
    LOOK_AHEAD = 8,  /* buckets between the one in use and one whose entry is prefetched */
};

static rdmud_match_link_t *link_of(const rdmud_match_index_t *index, rdmud_match_entry_t *entry)
{
    return (rdmud_match_link_t *) (void *) ((char *) entry + index->link_offset);
}

static rdmud_match_key_t key_of(const rdmud_match_index_t *index, const rdmud_match_entry_t *entry)
{
    return rdmud_match_key(entry->envelope, index->ignored);
}

/* The pointer that leads from a group, given by its first entry, to the next group. */
static rdmud_match_entry_t **after_group(const rdmud_match_index_t *index,
                                         rdmud_match_entry_t *first)
{
    return &link_of(index, link_of(index, first)->back)->forward;
}

static size_t bucket_count(const rdmud_match_index_t *index)
{
    return (size_t) 1 << index->bits;
}

/* The tag's low bits are added after the rest is scrambled. Consecutive tags thus take consecutive
 * buckets, which neither collide nor miss the cache, while tags at any stride still spread. */
static inline rdmud_match_entry_t **bucket_of(const rdmud_match_index_t *index,
                                              rdmud_match_key_t key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = key.cid_and_source * odd;
    hash = (hash ^ hash >> 32 ^ key.tag >> index->bits) * odd;
    hash = (hash ^ hash >> 32) * odd;
    return &index->buckets[((hash >> 32) + key.tag) & (bucket_count(index) - 1)];
}

/* The pointer to the key's first entry, or else the NULL that ends its bucket. */
static inline rdmud_match_entry_t **place_of(const rdmud_match_index_t *index,
                                             rdmud_match_key_t key)
{
    rdmud_match_entry_t **place = bucket_of(index, key);
    for (; NULL != *place; place = after_group(index, *place)) {
        rdmud_match_key_t other = key_of(index, *place);
        ++*index->steps;
        if (other.tag == key.tag && other.cid_and_source == key.cid_and_source) {
            break;
        }
    }
    return place;
}

static void move_groups(rdmud_match_index_t *index, rdmud_match_entry_t *first)
{
    while (NULL != first) {
        rdmud_match_entry_t **bucket = bucket_of(index, key_of(index, first));
        rdmud_match_entry_t **after = after_group(index, first);
        rdmud_match_entry_t *following = *after;
        *after = *bucket;
        *bucket = first;
        first = following;
    }
}

/* Changes nothing if there is no memory. */
static bool resize(rdmud_match_index_t *index, unsigned bits)
{
    rdmud_match_entry_t **old = index->buckets;
    size_t old_count = NULL == old ? 0 : bucket_count(index);
    rdmud_match_entry_t **buckets = calloc((size_t) 1 << bits, sizeof(rdmud_match_entry_t *));
    if (NULL == buckets) {
        return false;
    }
    index->buckets = buckets;
    index->bits = (uint8_t) bits;
    for (size_t i = 0; i < old_count; i++) {
        __builtin_prefetch(old[(i + LOOK_AHEAD) & (old_count - 1)]);
        move_groups(index, old[i]);
    }
    *index->steps += old_count + index->keys;
    free(old);
    return true;
}

bool rdmud_match_index_open(rdmud_match_index_t *index, unsigned ignored, size_t link_offset,
                            uint64_t *steps)
{
    *index =
        (rdmud_match_index_t){.ignored = (uint8_t) ignored, .link_offset = (uint8_t) link_offset};
    index->steps = steps;
    return resize(index, LEAST_BITS);
}

void rdmud_match_index_close(rdmud_match_index_t *index)
{
    free(index->buckets);
    index->buckets = NULL;
}

void rdmud_match_index_insert(rdmud_match_index_t *index, rdmud_match_entry_t *entry)
{
    rdmud_match_entry_t **place = place_of(index, key_of(index, entry));
    rdmud_match_entry_t *first = *place;
    if (NULL != first) {
        rdmud_match_entry_t **after = after_group(index, first);
        *link_of(index, entry) = (rdmud_match_link_t){*after, link_of(index, first)->back};
        *after = entry;
        link_of(index, first)->back = entry;
        return;
    }
    *link_of(index, entry) = (rdmud_match_link_t){NULL, entry};
    *place = entry;
    if (++index->keys > bucket_count(index) && index->bits < MOST_BITS) {
        resize(index, index->bits + RESIZE_BITS);
    }
}

void rdmud_match_index_remove(rdmud_match_index_t *index, rdmud_match_entry_t *entry)
{
    rdmud_match_entry_t **place = place_of(index, key_of(index, entry));
    rdmud_match_entry_t *first = *place;
    rdmud_match_link_t link = *link_of(index, entry);
    bool last = entry == link_of(index, first)->back;

    *(entry == first ? place : &link_of(index, link.back)->forward) = link.forward;
    link_of(index, last ? first : link.forward)->back = link.back;
    if (entry == first && last && --index->keys < bucket_count(index) >> SPARSE_BITS
        && index->bits > LEAST_BITS) {
        resize(index, index->bits - RESIZE_BITS);
    }
}

rdmud_match_entry_t *rdmud_match_index_find(const rdmud_match_index_t *index, rdmud_match_key_t key)
{
    /* Consecutive tags are usually matched in turn, upwards or downwards. */
    size_t at = (size_t) (bucket_of(index, key) - index->buckets);
    __builtin_prefetch(index->buckets[(at + LOOK_AHEAD) & (bucket_count(index) - 1)]);
    __builtin_prefetch(index->buckets[(at - LOOK_AHEAD) & (bucket_count(index) - 1)]);
    return *place_of(index, key);
}
