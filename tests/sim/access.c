#include "tests/sim/access.h"

#include "tests/sim/check.h"
#include "tests/sim/heap.h"
#include "tests/sim/payload.h"

enum {
    GUARD = 64
};

/* A part of a plan's window, for one operation at a time. */
typedef struct sim_slot {
    struct sim_slot *next;
    sim_node_t *origin;
    sim_window_t *window;
    size_t offset;
    size_t length;
    sim_plan_t plan; /* its share */
} sim_slot_t;

typedef struct sim_accessor {
    sim_window_t *windows;
    sim_access_t *accesses;
    sim_slot_t *slots;
    uint64_t unfinished; /* running, or left in a plan */
} sim_accessor_t;

static sim_accessor_t *accessor_of(sim_world_t *world);

/* Fills the bytes and their shadow afresh. `offset` may lie in the first guard. */
static void scribble(sim_memory_t *memory, ptrdiff_t offset, size_t length)
{
    sim_payload_fill(memory->bytes + offset, length, sim_random(&memory->owner->world->random));
    memcpy(memory->shadow + offset, memory->bytes + offset, length);
}

static bool matches_shadow(const sim_memory_t *memory, ptrdiff_t offset, size_t length)
{
    return 0 == memcmp(memory->bytes + offset, memory->shadow + offset, length);
}

static bool is_intact(const sim_memory_t *memory)
{
    return matches_shadow(memory, -GUARD, memory->region.length + 2 * GUARD);
}

static void create_memory(sim_memory_t *memory, sim_node_t *owner, size_t length, unsigned rights,
                          bool is_pinned)
{
    memory->owner = owner;
    memory->bytes = (uint8_t *) sim_allocate(length + 2 * GUARD) + GUARD;
    memory->shadow = (uint8_t *) sim_allocate(length + 2 * GUARD) + GUARD;
    scribble(memory, -GUARD, length + 2 * GUARD);
    memory->region = (rdmud_region_t){.access = rights, .base = memory->bytes, .length = length};
    if (is_pinned) {
        sim_memory_pin(memory);
    }
}

void sim_memory_pin(sim_memory_t *memory)
{
    rdmud_region_t *region = &memory->region;
    for (int i = 0; i < memory->owner->rail_count; i++) {
        sim_link_t *link = &memory->owner->links[i];
        rdmud_pin_t *pin = &memory->pins[i];
        if (sim_link_can_pin(link)
            && 0 == sim_link_pin(link, region->base, region->length, region->access, pin)) {
            region->handle.pinned |= 1U << i;
            region->handle.remote_keys[i] = pin->remote_key;
            region->local_keys[i] = pin->local_key;
        }
    }
}

void sim_memory_unpin(sim_memory_t *memory)
{
    for (int i = 0; i < SIM_MAX_RAILS; i++) {
        if (NULL != memory->pins[i].region) {
            sim_pins_remove(&memory->owner->links[i].pins, &memory->pins[i]);
            memory->pins[i].region = NULL;
        }
    }
}

static void destroy_memory(sim_memory_t *memory)
{
    sim_memory_unpin(memory);
    sim_scrap(memory->bytes - GUARD, memory->region.length + 2 * GUARD);
    sim_free(memory->shadow - GUARD);
}

/* Repeats a call for as long as it fails for an allocation that was made to fail. */
#define INSIST(call)                                                                     \
    for (uint64_t failures = sim_heap.failures; !(call); failures = sim_heap.failures) { \
        SIM_CHECK(failures != sim_heap.failures, "failed with memory to spare");         \
    }

sim_window_t *sim_window_create(sim_node_t *owner, size_t length, unsigned rights)
{
    sim_accessor_t *accessor = accessor_of(owner->world);
    sim_window_t *window = sim_allocate(sizeof(*window));
    create_memory(&window->memory, owner, length, rights, true);
    INSIST(rdmud_region_expose(owner->engine, &window->memory.region))
    window->next = accessor->windows;
    return accessor->windows = window;
}

void sim_window_withdraw(sim_window_t *window)
{
    sim_memory_t *memory = &window->memory;
    sim_memory_unpin(memory);
    INSIST(rdmud_region_withdraw(memory->owner->engine, &memory->region))
    scribble(memory, 0, memory->region.length);
}

sim_access_t *sim_access_create(sim_node_t *origin, sim_window_t *window, rdmud_rma_kind_t kind,
                                size_t offset, size_t length, bool is_pinned)
{
    sim_accessor_t *accessor = accessor_of(origin->world);
    sim_access_t *access = sim_allocate(sizeof(*access));
    create_memory(&access->local, origin, length,
                  RDMUD_RMA_PUT == kind ? 0 : RDMUD_ACCESS_LOCAL_WRITE, is_pinned);
    access->window = window;
    access->offset = offset;
    access->rma = (rdmud_rma_t){.kind = kind,
                                .local = access->local.bytes,
                                .local_region = is_pinned ? &access->local.region : NULL,
                                .remote = (uintptr_t) window->memory.bytes + offset,
                                .handle = window->memory.region.handle,
                                .length = length,
                                .operand = sim_random(&origin->world->random),
                                .status = RDMUD_RMA_ABANDONED,
                                .segments = 77,
                                .cursor = 77};
    access->next = accessor->accesses;
    return accessor->accesses = access;
}

static void start(sim_access_t *access)
{
    sim_node_t *origin = access->local.owner;
    rdmud_contact_t contact = sim_node_contact(origin, access->window->memory.owner);
    rdmud_peer_t *peer = NULL;
    INSIST(0 == rdmud_engine_connect(origin->engine, &contact, &peer))
    INSIST(rdmud_rma_start(origin->engine, peer, &access->rma, origin->world->clock.now))
    sim_node_time_send(origin);
    access->is_running = true;
}

void sim_access_start(sim_access_t *access)
{
    sim_node_t *origin = access->local.owner;
    accessor_of(origin->world)->unfinished++;
    start(access);
    sim_node_wake(origin);
    sim_node_reschedule(origin);
}

rdmud_rma_status_t sim_access_await(sim_access_t *access)
{
    sim_world_t *world = access->local.owner->world;
    rdmud_time_t limit = world->clock.now + 600 * RDMUD_SECOND;
    while (access->is_running) {
        SIM_CHECK(sim_world_step(world, limit), "an operation never finished");
    }
    return access->rma.status;
}

static uint64_t word_at(const uint8_t *bytes, size_t length)
{
    uint64_t word = 0;
    memcpy(&word, bytes, length);
    return word;
}

static void continue_plan(sim_slot_t *slot)
{
    sim_random_t *random = &slot->origin->world->random;
    const sim_plan_t *plan = &slot->plan;
    rdmud_rma_kind_t kind = sim_between(random, RDMUD_RMA_PUT, RDMUD_RMA_GET);
    size_t length = sim_any_scale(random, plan->min_length, plan->max_length);
    size_t alignment = 1;
    if (sim_chance(random, plan->atomics)) {
        kind = sim_between(random, RDMUD_RMA_ADD, RDMUD_RMA_COMPARE_SWAP);
        alignment = length = 4 * sim_between(random, 1, 2);
    }
    size_t offset = slot->offset + sim_between(random, 0, slot->length - length);
    offset -= offset % alignment;
    sim_access_t *access = sim_access_create(slot->origin, slot->window, kind, offset, length,
                                             sim_chance(random, plan->pinning));
    if (kind >= RDMUD_RMA_ADD) {
        access->rma.compare =
            word_at(slot->window->memory.shadow + offset, length) + sim_between(random, 0, 1);
        access->rma.local = sim_chance(random, 0.2) ? NULL : access->rma.local;
    }
    access->slot = slot;
    slot->plan.count--;
    start(access);
}

void sim_start_accesses(sim_node_t *origin, sim_node_t *target, sim_plan_t plan)
{
    sim_accessor_t *accessor = accessor_of(origin->world);
    size_t length = (plan.max_length + 16) & ~(size_t) 7;
    sim_window_t *window = sim_window_create(target, plan.depth * length, SIM_ALL_RIGHTS);
    accessor->unfinished += plan.count;
    for (uint32_t i = 0; i < plan.depth && i < plan.count; i++) {
        sim_slot_t *slot = sim_allocate(sizeof(*slot));
        *slot = (sim_slot_t){accessor->slots, origin, window, i * length, length, plan};
        slot->plan.count = (plan.count - i + plan.depth - 1) / plan.depth;
        accessor->slots = slot;
        continue_plan(slot);
    }
    sim_node_reschedule(origin);
}

static uint64_t updated(uint64_t old, const rdmud_rma_t *rma)
{
    switch (rma->kind) {
    case RDMUD_RMA_ADD:
        return old + rma->operand;
    case RDMUD_RMA_AND:
        return old & rma->operand;
    case RDMUD_RMA_OR:
        return old | rma->operand;
    case RDMUD_RMA_XOR:
        return old ^ rma->operand;
    case RDMUD_RMA_SWAP:
        return rma->operand;
    default:
        return 0 == memcmp(&old, &rma->compare, rma->length) ? rma->operand : old;
    }
}

/* Does to the shadows what the operation should have done. */
static void mimic(sim_access_t *access)
{
    const rdmud_rma_t *rma = &access->rma;
    uint8_t *remote = access->window->memory.shadow + access->offset;
    if (RDMUD_RMA_PUT == rma->kind) {
        memcpy(remote, access->local.shadow, rma->length);
    } else if (NULL != rma->local) {
        memcpy(access->local.shadow, remote, rma->length);
    }
    if (rma->kind >= RDMUD_RMA_ADD) {
        uint64_t word = updated(word_at(remote, rma->length), rma);
        memcpy(remote, &word, rma->length);
    }
}

static void handle(sim_node_t *node, const rdmud_event_t *event)
{
    sim_accessor_t *accessor = node->world->accessor;
    sim_access_t **place = &accessor->accesses;
    while (NULL != *place && event->rma != &(*place)->rma) {
        place = &(*place)->next;
    }
    sim_access_t *access = *place;
    SIM_CHECK(NULL != access && access->is_running && node == access->local.owner,
              "rank %u got back an operation that is not running", node->rank);
    rdmud_engine_finish_event(node->engine, event);
    access->is_running = false;
    accessor->unfinished--;
    sim_memory_unpin(&access->local);
    if (access->is_unchecked || node->world->network.has_lies) {
        return;
    }
    sim_memory_t *remote = &access->window->memory;
    if (RDMUD_RMA_DONE == access->rma.status) {
        mimic(access);
        SIM_CHECK(matches_shadow(remote, access->offset, access->rma.length),
                  "operation of kind %d: wrong bytes at the target", access->rma.kind);
    }
    SIM_CHECK(is_intact(&access->local), "operation of kind %d: wrong bytes at the origin",
              access->rma.kind);

    sim_slot_t *slot = access->slot;
    if (NULL != slot) {
        assert_int_equal(RDMUD_RMA_DONE, access->rma.status);
        SIM_CHECK(matches_shadow(remote, slot->offset, slot->length), "a stray or stale write");
        scribble(remote, access->offset, access->rma.length);
        *place = access->next;
        destroy_memory(&access->local);
        sim_scrap(access, sizeof(*access));
        if (0 != slot->plan.count) {
            continue_plan(slot);
        }
    }
}

bool sim_accesses_done(const sim_world_t *world)
{
    return NULL == world->accessor || 0 == world->accessor->unfinished;
}

void sim_await_accesses(sim_world_t *world, rdmud_time_t patience)
{
    rdmud_time_t limit = world->clock.now + patience;
    while (!sim_accesses_done(world)) {
        SIM_CHECK(sim_world_step(world, limit), "operations are %s",
                  0 == world->clock.count ? "stuck" : "too slow");
    }
}

static bool is_sound(const sim_memory_t *memory)
{
    const unsigned writes = RDMUD_ACCESS_REMOTE_WRITE | RDMUD_ACCESS_REMOTE_ATOMIC;
    if (!memory->owner->world->network.has_lies || 0 == (memory->region.access & writes)) {
        return is_intact(memory);
    }
    return matches_shadow(memory, -GUARD, GUARD)
           && matches_shadow(memory, (ptrdiff_t) memory->region.length, GUARD);
}

void sim_check_windows(const sim_world_t *world)
{
    for (const sim_window_t *window = NULL == world->accessor ? NULL : world->accessor->windows;
         NULL != window; window = window->next) {
        SIM_CHECK(is_sound(&window->memory), "a stray or stale write at rank %u",
                  window->memory.owner->rank);
    }
}

static void destroy(sim_world_t *world)
{
    sim_accessor_t *accessor = world->accessor;
    for (sim_window_t *window; NULL != (window = accessor->windows); sim_free(window)) {
        accessor->windows = window->next;
        destroy_memory(&window->memory);
    }
    for (sim_access_t *access; NULL != (access = accessor->accesses); sim_free(access)) {
        accessor->accesses = access->next;
        destroy_memory(&access->local);
    }
    for (sim_slot_t *slot; NULL != (slot = accessor->slots); sim_free(slot)) {
        accessor->slots = slot->next;
    }
    sim_free(accessor);
}

static sim_accessor_t *accessor_of(sim_world_t *world)
{
    if (NULL == world->accessor) {
        world->accessor = sim_allocate(sizeof(sim_accessor_t));
        world->handle_access = handle;
        world->destroy_accessor = destroy;
    }
    return world->accessor;
}
