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
    PAUSE_FACTOR = 8, /* what failed slowly is not tried for so many times as long */
    SLOW_MILLISECONDS = 100,
    LEAST_PAUSE_MILLISECONDS = 100, /* so that whoever waits for a thread's verdict finds it */
    FORGET_MILLISECONDS = 1000,     /* after the pause, a failure says nothing any more */
};

typedef struct destination {
    uint8_t gid[RDMUD_HOST_SIZE]; /* zero on a path without a GRH */
    uint16_t lid;
} destination_t;

/* Allocated with the handle, so that giving one up needs no memory. */
typedef struct rdmud_made_handle {
    struct ibv_ah *handle;
    struct rdmud_made_handle *next; /* once it is spent, */
    uint64_t sent;                  /* and no later send names it */
} made_t;

typedef struct rdmud_handle_entry {
    struct ibv_ah *handle; /* the place */
    made_t *made;
    struct rdmud_handle_entry *next_in_bucket;
    struct rdmud_handle_entry *next_waiting;
    destination_t destination;
    bool is_resolving; /* it has a job, or waits for one */
    bool is_kept;
    int error;           /* of the latest attempt */
    int64_t retry_after; /* in milliseconds */
} entry_t;

/* The job has its own copy of all that it reads. */
typedef struct rdmud_resolution {
    rdmud_job_t job;
    struct rdmud_resolution *next;
    entry_t *entry;
    atomic_bool is_unwanted;
    struct ibv_pd *pd;
    struct ibv_ah_attr path;
    unsigned attempts;
    made_t *made;
    int error;
    int64_t pause; /* in milliseconds */
} resolution_t;

static entry_t *entry_at(rdmud_handle_place_t place)
{
    return RDMUD_CONTAINER_OF(place, entry_t, handle);
}

/* FNV-1a, with the high bits folded into the low ones that index the table. */
static entry_t **bucket_of(const rdmud_handles_t *handles, const destination_t *destination)
{
    const uint8_t *bytes = (const uint8_t *) destination;
    uint32_t value = 2166136261U;
    for (size_t i = 0; i < sizeof(*destination); i++) {
        value = (value ^ bytes[i]) * 16777619U;
    }
    return &handles->buckets[(value ^ value >> 16) & (handles->capacity - 1)];
}

static void insert(const rdmud_handles_t *handles, entry_t *entry)
{
    entry_t **bucket = bucket_of(handles, &entry->destination);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static bool grow(rdmud_handles_t *handles)
{
    rdmud_handles_t grown = *handles;
    grown.capacity = RDMUD_MAX((uint32_t) FIRST_CAPACITY, 2 * handles->capacity);
    grown.buckets = calloc(grown.capacity, sizeof(entry_t *));
    if (NULL == grown.buckets) {
        return false;
    }
    for (uint32_t i = 0; i < handles->capacity; i++) {
        for (entry_t *entry = handles->buckets[i], *next = NULL; NULL != entry; entry = next) {
            next = entry->next_in_bucket;
            insert(&grown, entry);
        }
    }
    free(handles->buckets);
    *handles = grown;
    return true;
}

/* Returns NULL when out of memory. */
static entry_t *find_or_add(rdmud_handles_t *handles, const destination_t *destination)
{
    entry_t *entry = 0 == handles->capacity ? NULL : *bucket_of(handles, destination);
    while (NULL != entry && 0 != memcmp(&entry->destination, destination, sizeof(*destination))) {
        entry = entry->next_in_bucket;
    }
    if (NULL != entry || (handles->count == handles->capacity && !grow(handles))) {
        return entry;
    }
    entry = malloc(sizeof(*entry));
    if (NULL != entry) {
        *entry = (entry_t){.destination = *destination};
        insert(handles, entry);
        handles->count++;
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
        resolution->made->handle = ibv_create_ah(resolution->pd, &resolution->path);
        resolution->error = NULL == resolution->made->handle ? rdmud_verb_error() : 0;
        int64_t spent = rdmud_milliseconds_now() - began;
        if (spent >= SLOW_MILLISECONDS) {
            resolution->pause = PAUSE_FACTOR * spent;
        }
        if (!is_transient(resolution->error) || resolution->attempts == attempt
            || resolution->is_unwanted) {
            return;
        }
        usleep(attempt * RETRY_MICROSECONDS);
    }
}

static void give_verdict(const rdmud_handles_t *handles, entry_t *entry, int error, int64_t pause)
{
    pause = RDMUD_MAX(pause, handles->uses_threads ? LEAST_PAUSE_MILLISECONDS : 0);
    entry->is_resolving = false;
    entry->error = error;
    entry->retry_after = 0 == error || 0 == pause ? 0 : rdmud_milliseconds_now() + pause;
}

/* A lost neighbour request also fails slowly, so the first round makes every attempt. */
static void start_resolution(rdmud_handles_t *handles, entry_t *entry)
{
    resolution_t *resolution = malloc(sizeof(*resolution));
    made_t *made = NULL == resolution ? NULL : malloc(sizeof(*made));
    if (NULL == made) {
        free(resolution);
        give_verdict(handles, entry, ENOMEM, 0);
        return;
    }
    *resolution = (resolution_t){.job = {.work = resolve, .wake = -1},
                                 .next = handles->resolutions,
                                 .entry = entry,
                                 .pd = handles->device->pd,
                                 .path = handles->device->path,
                                 .attempts = 0 == entry->retry_after ? CREATE_ATTEMPTS : 1,
                                 .made = made};
    resolution->path.dlid = entry->destination.lid;
    resolution->path.is_global = !rdmud_host_is_zero(entry->destination.gid);
    memcpy(resolution->path.grh.dgid.raw, entry->destination.gid, RDMUD_HOST_SIZE);
    handles->resolutions = resolution;
    handles->resolution_count++;
    rdmud_job_start(&resolution->job, handles->uses_threads);
}

static void destroy_made(made_t *made)
{
    if (NULL != made->handle) {
        ibv_destroy_ah(made->handle);
    }
    free(made);
}

static void finish_resolution(rdmud_handles_t *handles, resolution_t **place)
{
    resolution_t *resolution = *place;
    entry_t *entry = resolution->entry;
    rdmud_job_finish(&resolution->job);
    give_verdict(handles, entry, resolution->is_unwanted ? 0 : resolution->error,
                 resolution->pause);
    if (resolution->is_unwanted || 0 != resolution->error) {
        destroy_made(resolution->made);
    } else {
        entry->made = resolution->made;
        entry->handle = entry->made->handle;
    }
    *place = resolution->next;
    handles->resolution_count--;
    free(resolution);
}

/* Takes the verdicts that are in, and gives the free jobs to the entries that wait. */
static void advance(rdmud_handles_t *handles)
{
    for (;;) {
        for (resolution_t **place = &handles->resolutions; NULL != *place;) {
            if (rdmud_job_is_done(&(*place)->job)) {
                finish_resolution(handles, place);
            } else {
                place = &(*place)->next;
            }
        }
        entry_t *entry = handles->first_waiting;
        if (NULL == entry || MOST_RESOLUTIONS == handles->resolution_count) {
            return;
        }
        handles->first_waiting = entry->next_waiting;
        start_resolution(handles, entry);
    }
}

/* A recent failure stands while it is tried again, or one who asks about several dead destinations
 * in turn might never have all the verdicts at once.
 * `is_alive`: a packet has just come from there, so there is no reason to pause. */
static int fill(rdmud_handles_t *handles, entry_t *entry, bool is_alive)
{
    if (NULL != entry->handle) {
        return 0;
    }
    advance(handles);
    int64_t overdue = rdmud_milliseconds_now() - entry->retry_after;
    if (NULL == entry->handle && !entry->is_resolving && (is_alive || overdue >= 0)) {
        entry->error = overdue < FORGET_MILLISECONDS ? entry->error : 0;
        entry->is_resolving = true;
        entry->next_waiting = NULL;
        *(NULL == handles->first_waiting ? &handles->first_waiting
                                         : &handles->last_waiting->next_waiting) = entry;
        handles->last_waiting = entry;
        advance(handles);
    }
    return NULL == entry->handle && 0 == entry->error ? EINPROGRESS : entry->error;
}

int rdmud_handle_fill(rdmud_handles_t *handles, rdmud_handle_place_t place)
{
    return fill(handles, entry_at(place), false);
}

int rdmud_handle_to(rdmud_handles_t *handles, const rdmud_address_t *address,
                    rdmud_handle_place_t *place)
{
    destination_t destination = {.lid = address->lid};
    if (handles->device->path.is_global || rdmud_address_needs_gid(address)) {
        memcpy(destination.gid, address->host, RDMUD_HOST_SIZE);
    }
    entry_t *entry = find_or_add(handles, &destination);
    if (NULL == entry) {
        return ENOMEM;
    }
    *place = &entry->handle;
    return fill(handles, entry, false);
}

/* Only the far end is taken from the packet, so that replies use our own GID, level and class. */
int rdmud_handle_back(rdmud_handles_t *handles, const struct ibv_wc *completion,
                      const void *preamble, rdmud_handle_place_t *place)
{
    const rdmud_device_t *device = handles->device;
    destination_t destination = {.lid = device->has_lids ? completion->slid : 0};
    if (0 != rdmud_address_label_size(&device->address)) {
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
    entry_t *entry = find_or_add(handles, &destination);
    if (NULL == entry) {
        return ENOMEM;
    }
    *place = &entry->handle;
    int error = fill(handles, entry, true);
    return entry->is_resolving ? 0 : error;
}

static void empty(rdmud_handles_t *handles, entry_t *entry, uint64_t sent)
{
    if (NULL != entry->made) {
        entry->made->sent = sent;
        entry->made->next = handles->spent;
        handles->spent = entry->made;
    }
    entry->made = NULL;
    entry->handle = NULL;
    entry->error = 0;
    entry->retry_after = 0;
}

static void disown_resolutions(const rdmud_handles_t *handles)
{
    for (resolution_t *each = handles->resolutions; NULL != each; each = each->next) {
        each->is_unwanted = true;
    }
}

void rdmud_handles_make_stale(rdmud_handles_t *handles, uint64_t sent)
{
    disown_resolutions(handles);
    for (uint32_t i = 0; i < handles->capacity; i++) {
        for (entry_t *entry = handles->buckets[i]; NULL != entry; entry = entry->next_in_bucket) {
            empty(handles, entry, sent);
        }
    }
}

void rdmud_handle_keep(rdmud_handle_place_t place)
{
    entry_at(place)->is_kept = true;
}

static void free_entry(rdmud_handles_t *handles, entry_t **place, uint64_t sent)
{
    entry_t *entry = *place;
    *place = entry->next_in_bucket;
    empty(handles, entry, sent);
    free(entry);
    handles->count--;
}

void rdmud_handles_prune(rdmud_handles_t *handles, uint64_t sent)
{
    advance(handles);
    for (uint32_t i = 0; i < handles->capacity; i++) {
        for (entry_t **place = &handles->buckets[i]; NULL != *place;) {
            if ((*place)->is_kept || (*place)->is_resolving) {
                (*place)->is_kept = false;
                place = &(*place)->next_in_bucket;
            } else {
                free_entry(handles, place, sent);
            }
        }
    }
}

void rdmud_handles_sweep(rdmud_handles_t *handles, uint64_t retired_sends)
{
    for (made_t **place = &handles->spent; NULL != *place;) {
        made_t *spent = *place;
        if (spent->sent > retired_sends) {
            place = &spent->next;
        } else {
            *place = spent->next;
            destroy_made(spent);
        }
    }
}

void rdmud_handles_stop_threads(rdmud_handles_t *handles)
{
    handles->uses_threads = false;
    disown_resolutions(handles);
    while (NULL != handles->resolutions) {
        finish_resolution(handles, &handles->resolutions);
    }
    for (; NULL != handles->first_waiting;
         handles->first_waiting = handles->first_waiting->next_waiting) {
        handles->first_waiting->is_resolving = false;
    }
}

void rdmud_handles_destroy(rdmud_handles_t *handles)
{
    for (uint32_t i = 0; i < handles->capacity; i++) {
        while (NULL != handles->buckets[i]) {
            free_entry(handles, &handles->buckets[i], 0);
        }
    }
    rdmud_handles_sweep(handles, UINT64_MAX);
    free(handles->buckets);
    *handles = (rdmud_handles_t){0};
}
