#include "common_rdmud/runtime/device_pins.h"

#include "common_rdmud/ompi/accelerator.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/lock.h"

enum {
    ENTRY_COUNT = 128
};

/* A range that could not be pinned has an entry too, so that it is not tried for each message. */
typedef struct entry {
    rdmud_hold_t hold;
    rdmud_pin_request_t request;
    uint64_t buffer_id; /* 0 while the entry is vacant */
    uint64_t used_at;
    uint32_t users;
} entry_t;

static rdmud_lock_t lock;
static entry_t entries[ENTRY_COUNT];
static uint64_t uses;

static uintptr_t start_of(const rdmud_pin_request_t *request)
{
    return (uintptr_t) request->base;
}

static uintptr_t end_of(const rdmud_pin_request_t *request)
{
    return start_of(request) + request->length;
}

static bool covers(const rdmud_pin_request_t *held, const rdmud_pin_request_t *wanted)
{
    return start_of(held) <= start_of(wanted) && end_of(wanted) <= end_of(held)
           && 0 == (wanted->access & ~held->access)
           && 0 == (wanted->advice.for_rdma & ~held->advice.for_rdma);
}

static bool overlaps(const rdmud_pin_request_t *one, const rdmud_pin_request_t *other)
{
    return start_of(one) < end_of(other) && start_of(other) < end_of(one);
}

static void vacate(entry_t *entry)
{
    rdmud_pins_drop(&entry->hold);
    *entry = (entry_t){0};
}

/* On the way, this unpins what is left of freed allocations at the same addresses. */
static entry_t *find(const rdmud_pin_request_t *request, uint64_t buffer_id)
{
    for (entry_t *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if (buffer_id == entry->buffer_id && covers(&entry->request, request)) {
            return entry;
        }
        if (buffer_id != entry->buffer_id && 0 == entry->users
            && overlaps(&entry->request, request)) {
            vacate(entry);
        }
    }
    return NULL;
}

/* Returns the idle entry that was used longest ago, or NULL. */
static entry_t *oldest_idle(bool must_be_pinned)
{
    entry_t *oldest = NULL;
    for (entry_t *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if (0 == entry->users && (!must_be_pinned || 0 != entry->hold.pins.ports)
            && (NULL == oldest || entry->used_at < oldest->used_at)) {
            oldest = entry;
        }
    }
    return oldest;
}

/* A GPU lets adapters see only so much of its memory, so after a failure idle entries make room.
 * Returns NULL if every entry is in use. */
static entry_t *add(const rdmud_pin_request_t *request, uint64_t buffer_id)
{
    entry_t *entry = oldest_idle(false);
    if (NULL == entry) {
        return NULL;
    }
    vacate(entry);
    entry->buffer_id = buffer_id;
    entry->request = *request;
    entry->request.advice.for_gather = 0;
    entry->request.is_lasting = true; /* which keeps it out of the cache for host memory */
    rdmud_pins_take(&entry->request, &entry->hold);
    if (0 == entry->hold.pins.ports && NULL != oldest_idle(true)) {
        for (entry_t *idle = oldest_idle(true); NULL != idle; idle = oldest_idle(true)) {
            vacate(idle);
        }
        rdmud_pins_take(&entry->request, &entry->hold);
    }
    return entry;
}

const rdmud_hold_t *rdmud_device_pins_take(const rdmud_pin_request_t *request)
{
    uint64_t buffer_id = 0 == request->advice.for_rdma ? 0 : rdmud_device_buffer_id(request->base);
    if (0 == buffer_id) {
        return NULL;
    }
    rdmud_lock(&lock);
    entry_t *entry = find(request, buffer_id);
    if (NULL == entry) {
        entry = add(request, buffer_id);
    }
    bool is_pinned = NULL != entry && 0 != entry->hold.pins.ports;
    if (NULL != entry) {
        entry->used_at = ++uses;
        entry->users += is_pinned ? 1 : 0;
    }
    rdmud_unlock(&lock);
    return is_pinned ? &entry->hold : NULL;
}

void rdmud_device_pins_drop(const rdmud_hold_t *hold)
{
    entry_t *entry = RDMUD_CONTAINER_OF(hold, entry_t, hold);
    rdmud_lock(&lock);
    if (0 != entry->users && 0 == --entry->users && 0 == rdmud_params.rcache) {
        vacate(entry);
    }
    rdmud_unlock(&lock);
}

void rdmud_device_pins_stop(void)
{
    for (entry_t *entry = entries; 0 != uses && entry < entries + ENTRY_COUNT; entry++) {
        vacate(entry);
    }
}
