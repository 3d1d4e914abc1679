#include "link/verbs_handles.h"

#include "link/address.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 16,
    CREATE_ATTEMPTS = 4,
    RETRY_MICROSECONDS = 2000,
};

typedef struct destination {
    uint8_t gid[RDMUD_HOST_SIZE]; /* zero on a path without a GRH */
    uint16_t lid;
} destination_t;

typedef struct rdmud_handle_entry {
    destination_t destination;
    struct ibv_ah *handle; /* NULL: vacant */
} entry_t;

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

/* The entry that holds the destination, or the vacant one where it belongs. */
static entry_t *place_of(const rdmud_handles_t *handles, const destination_t *destination)
{
    for (uint32_t i = hash(destination);; i++) {
        entry_t *entry = &handles->entries[i & (handles->capacity - 1)];
        if (NULL == entry->handle
            || 0 == memcmp(&entry->destination, destination, sizeof(*destination))) {
            return entry;
        }
    }
}

static bool grow(rdmud_handles_t *handles)
{
    rdmud_handles_t grown = *handles;
    grown.capacity = RDMUD_MAX((uint32_t) FIRST_CAPACITY, 2 * handles->capacity);
    grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
    if (NULL == grown.entries) {
        return false;
    }
    for (uint32_t i = 0; i < handles->capacity; i++) {
        if (NULL != handles->entries[i].handle) {
            *place_of(&grown, &handles->entries[i].destination) = handles->entries[i];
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
    for (unsigned attempt = 1;; attempt++) {
        errno = 0;
        *handle = ibv_create_ah(device->pd, &path);
        if (NULL != *handle) {
            return 0;
        }
        int error = rdmud_verb_error();
        if (CREATE_ATTEMPTS == attempt || !is_transient(error)) {
            return error;
        }
        usleep(attempt * RETRY_MICROSECONDS);
    }
}

static int find_or_create(rdmud_handles_t *handles, const rdmud_device_t *device,
                          const destination_t *destination, struct ibv_ah **handle)
{
    if (2 * handles->count >= handles->capacity && !grow(handles)) {
        return ENOMEM;
    }
    entry_t *entry = place_of(handles, destination);
    if (NULL == entry->handle) {
        int error = create(device, destination, &entry->handle);
        if (0 != error) {
            return error;
        }
        entry->destination = *destination;
        handles->count++;
    }
    *handle = entry->handle;
    return 0;
}

int rdmud_handle_to(rdmud_handles_t *handles, const rdmud_device_t *device,
                    const rdmud_address_t *address, struct ibv_ah **handle)
{
    destination_t destination = {.lid = address->lid};
    if (device->path.is_global || rdmud_address_needs_gid(address)) {
        memcpy(destination.gid, address->host, RDMUD_HOST_SIZE);
    }
    return find_or_create(handles, device, &destination, handle);
}

/* Only the far end is taken from the packet, so that replies use our own GID, level and class. */
int rdmud_handle_back(rdmud_handles_t *handles, const rdmud_device_t *device,
                      const struct ibv_wc *completion, const void *header, struct ibv_ah **handle)
{
    destination_t destination = {.lid = device->has_lids ? completion->slid : 0};
    if (0 != (completion->wc_flags & IBV_WC_GRH)) {
        struct ibv_wc writable = *completion;
        struct ibv_grh grh;
        struct ibv_ah_attr path;
        memcpy(&grh, header, sizeof(grh));
        if (0
            != ibv_init_ah_from_wc(device->context, device->path.port_num, &writable, &grh,
                                   &path)) {
            return EHOSTUNREACH;
        }
        memcpy(destination.gid, path.grh.dgid.raw, RDMUD_HOST_SIZE);
    } else if (device->path.is_global) {
        return EHOSTUNREACH;
    }
    return find_or_create(handles, device, &destination, handle);
}

void rdmud_handles_destroy(rdmud_handles_t *handles)
{
    for (uint32_t i = 0; i < handles->capacity; i++) {
        if (NULL != handles->entries[i].handle) {
            ibv_destroy_ah(handles->entries[i].handle);
        }
    }
    free(handles->entries);
    *handles = (rdmud_handles_t){0};
}
