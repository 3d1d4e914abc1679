#include "link/verbs/ud/ah_cache.h"

#include "link/address.h"
#include "link/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 16,
    MOST_RESOLUTIONS = 16,
    CREATE_ATTEMPTS = 4,
    RETRY_MICROSECONDS = 2000,
    PAUSE_FACTOR = 8, /* after a slow failure, wait this many times as long */
    SLOW_MILLISECONDS = 100,
    LEAST_PAUSE_MILLISECONDS = 100, /* gives the caller time to see a thread's result */
    FORGET_MILLISECONDS = 1000,     /* this long after the pause, a failure is forgotten */
};

typedef struct destination {
    uint8_t gid[RDMUD_HOST_SIZE]; /* zero on a path without a GRH */
    uint16_t lid;
} destination_t;

/* Allocated together with the AH, so that retiring an AH needs no memory. */
typedef struct rdmud_ah_record {
    struct ibv_ah *ah;
    struct rdmud_ah_record *next; /* on the cache's `unused` list */
    uint64_t sent;                /* on that list: no send after this many uses the AH */
} record_t;

typedef struct rdmud_ah_entry {
    struct ibv_ah *ah; /* an rdmud_ah_ref_t points here */
    record_t *record;
    struct rdmud_ah_entry *next_in_bucket;
    struct rdmud_ah_entry *next_waiting;
    destination_t destination;
    bool is_resolving; /* it has a job, or waits for one */
    bool is_kept;
    int error;           /* the result of the latest attempt */
    int64_t retry_after; /* in milliseconds */
} entry_t;

/* The creation of one AH. The job has its own copy of everything that it reads. */
typedef struct rdmud_resolution {
    rdmud_job_t job;
    struct rdmud_resolution *next;
    entry_t *entry;
    atomic_bool is_unwanted;
    struct ibv_pd *pd;
    struct ibv_ah_attr path;
    unsigned attempts;
    record_t *record;
    int error;
    int64_t pause; /* in milliseconds */
} resolution_t;

static entry_t *entry_at(rdmud_ah_ref_t ref)
{
    return RDMUD_CONTAINER_OF(ref, entry_t, ah);
}

/* FNV-1a, with the high bits folded into the low ones that index the table. */
static entry_t **bucket_of(const rdmud_ah_cache_t *cache, const destination_t *destination)
{
    const uint8_t *bytes = (const uint8_t *) destination;
    uint32_t value = 2166136261U;
    for (size_t i = 0; i < sizeof(*destination); i++) {
        value = (value ^ bytes[i]) * 16777619U;
    }
    return &cache->buckets[(value ^ value >> 16) & (cache->capacity - 1)];
}

static void insert(const rdmud_ah_cache_t *cache, entry_t *entry)
{
    entry_t **bucket = bucket_of(cache, &entry->destination);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static bool grow(rdmud_ah_cache_t *cache)
{
    rdmud_ah_cache_t grown = *cache;
    grown.capacity = RDMUD_MAX((uint32_t) FIRST_CAPACITY, 2 * cache->capacity);
    grown.buckets = calloc(grown.capacity, sizeof(entry_t *));
    if (NULL == grown.buckets) {
        return false;
    }
    for (uint32_t i = 0; i < cache->capacity; i++) {
        for (entry_t *entry = cache->buckets[i], *next = NULL; NULL != entry; entry = next) {
            next = entry->next_in_bucket;
            insert(&grown, entry);
        }
    }
    free(cache->buckets);
    *cache = grown;
    return true;
}

/* Returns NULL when out of memory. */
static entry_t *find_or_add(rdmud_ah_cache_t *cache, const destination_t *destination)
{
    entry_t *entry = 0 == cache->capacity ? NULL : *bucket_of(cache, destination);
    while (NULL != entry && 0 != memcmp(&entry->destination, destination, sizeof(*destination))) {
        entry = entry->next_in_bucket;
    }
    if (NULL != entry || (cache->count == cache->capacity && !grow(cache))) {
        return entry;
    }
    entry = malloc(sizeof(*entry));
    if (NULL != entry) {
        *entry = (entry_t){.destination = *destination};
        insert(cache, entry);
        cache->count++;
    }
    return entry;
}

/* On RoCE the kernel must first learn the neighbour's MAC address, and one try can miss it. */
static bool is_transient(int error)
{
    return ETIMEDOUT == error || EHOSTUNREACH == error || ENODATA == error || EAGAIN == error
           || EINTR == error || EBUSY == error;
}

static void resolve(rdmud_job_t *job)
{
    resolution_t *resolution = RDMUD_CONTAINER_OF(job, resolution_t, job);
    for (unsigned attempt = 1;; attempt++) {
        int64_t began = rdmud_milliseconds_now();
        errno = 0;
        resolution->record->ah = ibv_create_ah(resolution->pd, &resolution->path);
        resolution->error = NULL == resolution->record->ah ? rdmud_verb_error() : 0;
        int64_t elapsed = rdmud_milliseconds_now() - began;
        if (elapsed >= SLOW_MILLISECONDS) {
            resolution->pause = PAUSE_FACTOR * elapsed;
        }
        if (!is_transient(resolution->error) || resolution->attempts == attempt
            || resolution->is_unwanted) {
            return;
        }
        usleep(attempt * RETRY_MICROSECONDS);
    }
}

static void record_result(const rdmud_ah_cache_t *cache, entry_t *entry, int error, int64_t pause)
{
    pause = RDMUD_MAX(pause, cache->uses_threads ? LEAST_PAUSE_MILLISECONDS : 0);
    entry->is_resolving = false;
    entry->error = error;
    entry->retry_after = 0 == error || 0 == pause ? 0 : rdmud_milliseconds_now() + pause;
}

/* A lost ARP or neighbour request also makes the call fail slowly, so the first resolution of an
 * entry gets all its attempts. Those after a pause get one. */
static void start_resolution(rdmud_ah_cache_t *cache, entry_t *entry)
{
    resolution_t *resolution = malloc(sizeof(*resolution));
    record_t *record = NULL == resolution ? NULL : malloc(sizeof(*record));
    if (NULL == record) {
        free(resolution);
        record_result(cache, entry, ENOMEM, 0);
        return;
    }
    *resolution = (resolution_t){.job = {.work = resolve, .wake = -1},
                                 .next = cache->resolutions,
                                 .entry = entry,
                                 .pd = cache->device->pd,
                                 .path = cache->device->path,
                                 .attempts = 0 == entry->retry_after ? CREATE_ATTEMPTS : 1,
                                 .record = record};
    resolution->path.dlid = entry->destination.lid;
    resolution->path.is_global = !rdmud_host_is_zero(entry->destination.gid);
    memcpy(resolution->path.grh.dgid.raw, entry->destination.gid, RDMUD_HOST_SIZE);
    cache->resolutions = resolution;
    cache->resolution_count++;
    rdmud_job_start(&resolution->job, cache->uses_threads);
}

static void destroy_record(record_t *record)
{
    if (NULL != record->ah) {
        ibv_destroy_ah(record->ah);
    }
    free(record);
}

static void finish_resolution(rdmud_ah_cache_t *cache, resolution_t **place)
{
    resolution_t *resolution = *place;
    entry_t *entry = resolution->entry;
    rdmud_job_finish(&resolution->job);
    record_result(cache, entry, resolution->is_unwanted ? 0 : resolution->error, resolution->pause);
    if (resolution->is_unwanted || 0 != resolution->error) {
        destroy_record(resolution->record);
    } else {
        entry->record = resolution->record;
        entry->ah = entry->record->ah;
    }
    *place = resolution->next;
    cache->resolution_count--;
    free(resolution);
}

/* Collects the results of finished jobs, and starts jobs for the entries that are waiting. */
static void advance(rdmud_ah_cache_t *cache)
{
    for (;;) {
        for (resolution_t **place = &cache->resolutions; NULL != *place;) {
            if (rdmud_job_is_done(&(*place)->job)) {
                finish_resolution(cache, place);
            } else {
                place = &(*place)->next;
            }
        }
        entry_t *entry = cache->first_waiting;
        if (NULL == entry || MOST_RESOLUTIONS == cache->resolution_count) {
            return;
        }
        cache->first_waiting = entry->next_waiting;
        start_resolution(cache, entry);
    }
}

/* Returns 0 if the entry has an AH, and otherwise starts creating one if that is due.
 *
 * A recent failure is still reported while it is retried. Otherwise a caller that asks about
 * several dead destinations in turn might never see them all fail at once. `is_alive` means that a
 * packet has just come from the destination, so there is no reason to wait before retrying. */
static int fill(rdmud_ah_cache_t *cache, entry_t *entry, bool is_alive)
{
    if (NULL != entry->ah) {
        return 0;
    }
    advance(cache);
    int64_t overdue = rdmud_milliseconds_now() - entry->retry_after;
    if (NULL == entry->ah && !entry->is_resolving && (is_alive || overdue >= 0)) {
        entry->error = overdue < FORGET_MILLISECONDS ? entry->error : 0;
        entry->is_resolving = true;
        entry->next_waiting = NULL;
        *(NULL == cache->first_waiting ? &cache->first_waiting
                                       : &cache->last_waiting->next_waiting) = entry;
        cache->last_waiting = entry;
        advance(cache);
    }
    return NULL == entry->ah && 0 == entry->error ? EINPROGRESS : entry->error;
}

int rdmud_ah_resolve(rdmud_ah_cache_t *cache, rdmud_ah_ref_t ref)
{
    return fill(cache, entry_at(ref), false);
}

int rdmud_ah_for_address(rdmud_ah_cache_t *cache, const rdmud_address_t *address,
                         rdmud_ah_ref_t *ref)
{
    destination_t destination = {.lid = address->lid};
    if (cache->device->path.is_global || rdmud_address_needs_gid(address)) {
        memcpy(destination.gid, address->host, RDMUD_HOST_SIZE);
    }
    entry_t *entry = find_or_add(cache, &destination);
    if (NULL == entry) {
        return ENOMEM;
    }
    *ref = &entry->ah;
    return fill(cache, entry, false);
}

/* Only the remote address is taken from the packet, so replies use our own GID, service level and
 * traffic class. */
int rdmud_ah_for_source(rdmud_ah_cache_t *cache, const struct ibv_wc *completion,
                        const void *preamble, rdmud_ah_ref_t *ref)
{
    const rdmud_device_t *device = cache->device;
    destination_t destination = {.lid = device->has_lids ? completion->slid : 0};
    if (0 != rdmud_address_sgid_size(&device->address)) {
        memcpy(destination.gid, (const struct ibv_grh *) preamble + 1, RDMUD_HOST_SIZE);
    } else if (0 != (completion->wc_flags & IBV_WC_GRH)) {
        struct ibv_wc writable = *completion;
        struct ibv_grh grh;
        struct ibv_ah_attr path;
        memcpy(&grh, preamble, sizeof(grh));
        if (0
            != ibv_init_ah_from_wc(device->context, device->path.port_num, &writable, &grh,
                                   &path)) {
            return EHOSTUNREACH;
        }
        memcpy(destination.gid, path.grh.dgid.raw, RDMUD_HOST_SIZE);
    }
    if (device->path.is_global && rdmud_host_is_zero(destination.gid)) {
        return EHOSTUNREACH;
    }
    entry_t *entry = find_or_add(cache, &destination);
    if (NULL == entry) {
        return ENOMEM;
    }
    *ref = &entry->ah;
    int error = fill(cache, entry, true);
    return entry->is_resolving ? 0 : error;
}

static void empty(rdmud_ah_cache_t *cache, entry_t *entry, uint64_t sent)
{
    if (NULL != entry->record) {
        entry->record->sent = sent;
        entry->record->next = cache->unused;
        cache->unused = entry->record;
    }
    entry->record = NULL;
    entry->ah = NULL;
    entry->error = 0;
    entry->retry_after = 0;
}

static void disown_resolutions(const rdmud_ah_cache_t *cache)
{
    for (resolution_t *each = cache->resolutions; NULL != each; each = each->next) {
        each->is_unwanted = true;
    }
}

void rdmud_ah_cache_invalidate(rdmud_ah_cache_t *cache, uint64_t sent)
{
    disown_resolutions(cache);
    for (uint32_t i = 0; i < cache->capacity; i++) {
        for (entry_t *entry = cache->buckets[i]; NULL != entry; entry = entry->next_in_bucket) {
            empty(cache, entry, sent);
        }
    }
}

void rdmud_ah_keep(rdmud_ah_ref_t ref)
{
    entry_at(ref)->is_kept = true;
}

static void free_entry(rdmud_ah_cache_t *cache, entry_t **place, uint64_t sent)
{
    entry_t *entry = *place;
    *place = entry->next_in_bucket;
    empty(cache, entry, sent);
    free(entry);
    cache->count--;
}

void rdmud_ah_cache_prune(rdmud_ah_cache_t *cache, uint64_t sent)
{
    advance(cache);
    for (uint32_t i = 0; i < cache->capacity; i++) {
        for (entry_t **place = &cache->buckets[i]; NULL != *place;) {
            if ((*place)->is_kept || (*place)->is_resolving) {
                (*place)->is_kept = false;
                place = &(*place)->next_in_bucket;
            } else {
                free_entry(cache, place, sent);
            }
        }
    }
}

void rdmud_ah_cache_sweep(rdmud_ah_cache_t *cache, uint64_t retired_sends)
{
    for (record_t **place = &cache->unused; NULL != *place;) {
        record_t *unused = *place;
        if (unused->sent > retired_sends) {
            place = &unused->next;
        } else {
            *place = unused->next;
            destroy_record(unused);
        }
    }
}

void rdmud_ah_cache_stop_threads(rdmud_ah_cache_t *cache)
{
    cache->uses_threads = false;
    disown_resolutions(cache);
    while (NULL != cache->resolutions) {
        finish_resolution(cache, &cache->resolutions);
    }
    for (; NULL != cache->first_waiting;
         cache->first_waiting = cache->first_waiting->next_waiting) {
        cache->first_waiting->is_resolving = false;
    }
}

void rdmud_ah_cache_destroy(rdmud_ah_cache_t *cache)
{
    for (uint32_t i = 0; i < cache->capacity; i++) {
        while (NULL != cache->buckets[i]) {
            free_entry(cache, &cache->buckets[i], 0);
        }
    }
    rdmud_ah_cache_sweep(cache, UINT64_MAX);
    free(cache->buckets);
    *cache = (rdmud_ah_cache_t){0};
}
