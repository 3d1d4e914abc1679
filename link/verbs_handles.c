#include "link/verbs_handles.h"

#include "link/address.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 16,
    CREATE_ATTEMPTS = 4,
    RETRY_MICROSECONDS = 2000,
    PAUSE_FACTOR = 8, /* what failed slowly is not tried for so many times as long */
    SLOW_MILLISECONDS = 100,
};

typedef struct destination {
    uint8_t gid[RDMUD_HOST_SIZE]; /* zero on a path without a GRH */
    uint16_t lid;
} destination_t;

typedef struct rdmud_handle_entry {
    destination_t destination;
    bool is_stale;
    struct ibv_ah *handle; /* NULL until it could be made */
    int error;             /* of the latest attempt */
    int64_t retry_after;   /* in milliseconds */
} entry_t;

typedef struct rdmud_spent_handle {
    struct rdmud_spent_handle *next;
    struct ibv_ah *handle;
    uint64_t sent; /* no later send names it */
} spent_t;

/* FNV-1a, with the high bits folded into the low ones that index the table. */
static uint32_t hash(const destination_t *destination)
{
    const uint8_t *bytes = (const uint8_t *) destination;
    uint32_t value = 2166136261U;
    for (size_t i = 0; i < sizeof(*destination); i++) {
        value = (value ^ bytes[i]) * 16777619U;
    }
    return value ^ value >> 16;
}

/* The cell that holds the destination, or the vacant one where it belongs. */
static entry_t **cell_of(const rdmud_handles_t *handles, const destination_t *destination)
{
    for (uint32_t i = hash(destination);; i++) {
        entry_t **cell = &handles->entries[i & (handles->capacity - 1)];
        if (NULL == *cell
            || 0 == memcmp(&(*cell)->destination, destination, sizeof(*destination))) {
            return cell;
        }
    }
}

static bool grow(rdmud_handles_t *handles)
{
    rdmud_handles_t grown = *handles;
    grown.capacity = RDMUD_MAX((uint32_t) FIRST_CAPACITY, 2 * handles->capacity);
    grown.entries = calloc(grown.capacity, sizeof(entry_t *));
    if (NULL == grown.entries) {
        return false;
    }
    for (uint32_t i = 0; i < handles->capacity; i++) {
        if (NULL != handles->entries[i]) {
            *cell_of(&grown, &handles->entries[i]->destination) = handles->entries[i];
        }
    }
    free(handles->entries);
    *handles = grown;
    return true;
}

/* On RoCE the kernel must first learn the neighbour's MAC address, and one try can miss it. */
static bool is_transient(int error)
{
    return ETIMEDOUT == error || EHOSTUNREACH == error || ENODATA == error || EAGAIN == error
           || EINTR == error || EBUSY == error;
}

static int create(const rdmud_device_t *device, const destination_t *destination,
                  struct ibv_ah **handle)
{
    struct ibv_ah_attr path = device->path;
    path.dlid = destination->lid;
    path.is_global = !rdmud_host_is_zero(destination->gid);
    memcpy(path.grh.dgid.raw, destination->gid, RDMUD_HOST_SIZE);
    errno = 0;
    *handle = ibv_create_ah(device->pd, &path);
    return NULL == *handle ? rdmud_verb_error() : 0;
}

/* A lost neighbour request also fails slowly, so the first round makes every attempt. All the ranks
 * behind a dead port share its entry, so only one of them waits through that. */
static void try_to_create(const rdmud_device_t *device, entry_t *entry)
{
    bool has_failed_slowly = 0 != entry->retry_after;
    for (unsigned attempt = 1;; attempt++) {
        int64_t began = rdmud_milliseconds_now();
        entry->error = create(device, &entry->destination, &entry->handle);
        int64_t spent = rdmud_milliseconds_now() - began;
        if (spent >= SLOW_MILLISECONDS) {
            entry->retry_after = began + spent + PAUSE_FACTOR * spent;
        }
        if (!is_transient(entry->error) || CREATE_ATTEMPTS == attempt || has_failed_slowly) {
            return;
        }
        usleep(attempt * RETRY_MICROSECONDS);
    }
}

/* `is_alive`: a packet has just come from there, so an earlier failure says nothing. */
static int find_or_create(rdmud_handles_t *handles, const rdmud_device_t *device,
                          const destination_t *destination, bool is_alive,
                          rdmud_handle_place_t *place)
{
    if (2 * handles->count >= handles->capacity && !grow(handles)) {
        return ENOMEM;
    }
    entry_t **cell = cell_of(handles, destination);
    if (NULL == *cell) {
        *cell = malloc(sizeof(entry_t));
        if (NULL == *cell) {
            return ENOMEM;
        }
        **cell = (entry_t){.destination = *destination};
        handles->count++;
    }
    entry_t *entry = *cell;
    if (NULL == entry->handle && (is_alive || rdmud_milliseconds_now() >= entry->retry_after)) {
        try_to_create(device, entry);
    }
    *place = &entry->handle;
    return entry->error;
}

int rdmud_handle_to(rdmud_handles_t *handles, const rdmud_device_t *device,
                    const rdmud_address_t *address, rdmud_handle_place_t *place)
{
    destination_t destination = {.lid = address->lid};
    if (device->path.is_global || rdmud_address_needs_gid(address)) {
        memcpy(destination.gid, address->host, RDMUD_HOST_SIZE);
    }
    return find_or_create(handles, device, &destination, false, place);
}

/* Only the far end is taken from the packet, so that replies use our own GID, level and class. */
int rdmud_handle_back(rdmud_handles_t *handles, const rdmud_device_t *device,
                      const struct ibv_wc *completion, const void *preamble,
                      rdmud_handle_place_t *place)
{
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
    return find_or_create(handles, device, &destination, true, place);
}

void rdmud_handles_make_stale(rdmud_handles_t *handles)
{
    handles->stale_count = 0;
    for (uint32_t i = 0; i < handles->capacity; i++) {
        entry_t *entry = handles->entries[i];
        if (NULL != entry) {
            entry->is_stale = NULL != entry->handle;
            entry->retry_after = 0;
            handles->stale_count += entry->is_stale ? 1 : 0;
        }
    }
    handles->renew_after = 0;
}

static int replace(rdmud_handles_t *handles, const rdmud_device_t *device, entry_t *entry,
                   uint64_t sent)
{
    struct ibv_ah *fresh = NULL;
    spent_t *spent = malloc(sizeof(*spent));
    int error = NULL == spent ? ENOMEM : create(device, &entry->destination, &fresh);
    if (0 != error) {
        free(spent);
        return error;
    }
    *spent = (spent_t){handles->spent, entry->handle, sent};
    handles->spent = spent;
    entry->handle = fresh;
    entry->is_stale = false;
    handles->stale_count--;
    return 0;
}

/* A neighbour that does not answer can take a second to fail. So a failure ends the round, and the
 * next begins behind it. */
int rdmud_handles_renew(rdmud_handles_t *handles, const rdmud_device_t *device, uint64_t sent)
{
    while (0 != handles->stale_count) {
        int64_t began = rdmud_milliseconds_now();
        if (began < handles->renew_after) {
            break;
        }
        entry_t *entry = handles->entries[handles->next_to_renew++ & (handles->capacity - 1)];
        int error = NULL != entry && entry->is_stale ? replace(handles, device, entry, sent) : 0;
        if (0 != error) {
            handles->renew_after = began + PAUSE_FACTOR * (rdmud_milliseconds_now() - began);
            return error;
        }
    }
    return 0;
}

void rdmud_handles_sweep(rdmud_handles_t *handles, uint64_t retired_sends)
{
    for (spent_t **place = &handles->spent; NULL != *place;) {
        spent_t *spent = *place;
        if (spent->sent > retired_sends) {
            place = &spent->next;
        } else {
            *place = spent->next;
            ibv_destroy_ah(spent->handle);
            free(spent);
        }
    }
}

void rdmud_handles_destroy(rdmud_handles_t *handles)
{
    rdmud_handles_sweep(handles, UINT64_MAX);
    for (uint32_t i = 0; i < handles->capacity; i++) {
        if (NULL != handles->entries[i] && NULL != handles->entries[i]->handle) {
            ibv_destroy_ah(handles->entries[i]->handle);
        }
        free(handles->entries[i]);
    }
    free(handles->entries);
    *handles = (rdmud_handles_t){0};
}
