#include "opal_config.h"

#include "common_rdmud/runtime/bounce.h"

#include "common_rdmud/runtime/failures.h"
#include "common_rdmud/runtime/lock.h"

#include "opal/runtime/opal_progress.h"

enum {
    BUFFER_COUNT = 32,
    BUFFER_ALIGNMENT = 64 << 10, /* the largest page, so that pinning them pins nothing else */
};

/* A program without a GPU never touches their pages. */
static _Alignas(BUFFER_ALIGNMENT) uint8_t buffers[BUFFER_COUNT][RDMUD_BOUNCE_SIZE];

static struct {
    rdmud_lock_t lock;
    bool is_open;
    rdmud_bounce_t *free;
    rdmud_bounce_t bounces[BUFFER_COUNT];
} pool;

/* The unfinished copies of one direction. A stream finishes them in order. A copy starts only
 * with the lock held, so either it sees that its peer has failed or rdmud_bounces_await sees it. */
typedef struct direction {
    rdmud_lock_t lock;
    rdmud_device_stream_t *stream;
    RDMUD_QUEUE(rdmud_bounce_t) copies;
} direction_t;

static direction_t fills, drains;
static atomic_int unfinished;

static bool is_copied(rdmud_bounce_t *bounce)
{
    if (bounce->is_copying && rdmud_device_copy_is_done(&bounce->copy, bounce->event)) {
        bounce->is_copying = false;
    }
    return !bounce->is_copying;
}

/* Takes the oldest copy off the queue if it is done. The caller holds the lock. */
static rdmud_bounce_t *next_copied(direction_t *direction)
{
    rdmud_bounce_t *bounce = direction->copies.head;
    if (NULL == bounce || !is_copied(bounce)) {
        return NULL;
    }
    RDMUD_QUEUE_POP(&direction->copies);
    unfinished--;
    return bounce;
}

static int poll_copies(void)
{
    if (0 == atomic_load_explicit(&unfinished, memory_order_relaxed)) {
        return 0;
    }
    int count = 0;
    rdmud_lock(&fills.lock);
    for (rdmud_bounce_t *filled; NULL != (filled = next_copied(&fills)); count++) {
        filled->on_copied(filled);
    }
    rdmud_unlock(&fills.lock);
    for (;; count++) {
        rdmud_lock(&drains.lock);
        rdmud_bounce_t *drained = next_copied(&drains);
        rdmud_unlock(&drains.lock);
        if (NULL == drained) {
            return count;
        }
        drained->on_copied(drained);
    }
}

/* This waits for the first use, since a program may choose its GPU after MPI_Init. */
static void open_pool(void)
{
    rdmud_accelerator_open(buffers, sizeof(buffers));
    pool.free = NULL;
    for (int i = 0; i < BUFFER_COUNT; i++) {
        pool.bounces[i] = (rdmud_bounce_t){.bytes = buffers[i], .next = pool.free};
        pool.free = &pool.bounces[i];
    }
    (void) opal_progress_register(poll_copies);
    pool.is_open = true;
}

rdmud_bounce_t *rdmud_bounce_take(const rdmud_peer_t *peer)
{
    rdmud_lock(&pool.lock);
    if (!pool.is_open) {
        open_pool();
    }
    rdmud_bounce_t *bounce = pool.free;
    if (NULL != bounce) {
        pool.free = bounce->next;
        bounce->peer = peer;
    }
    rdmud_unlock(&pool.lock);
    return bounce;
}

void rdmud_bounce_give_back(rdmud_bounce_t *bounce)
{
    rdmud_lock(&pool.lock);
    bounce->next = pool.free;
    pool.free = bounce;
    rdmud_unlock(&pool.lock);
}

static void start(direction_t *direction, rdmud_bounce_t *bounce, void *device, size_t length,
                  rdmud_bounce_callback_t on_copied, void *owner)
{
    bounce->copy = (rdmud_device_copy_t){bounce->bytes, device, length, &drains == direction};
    bounce->on_copied = on_copied;
    bounce->owner = owner;
    rdmud_lock(&direction->lock);
    bounce->is_copying = NULL == bounce->peer || !rdmud_has_failed(bounce->peer);
    if (bounce->is_copying) {
        rdmud_device_copy_start(&bounce->copy, &direction->stream, &bounce->event);
    }
    RDMUD_QUEUE_PUSH(&direction->copies, bounce);
    unfinished++;
    rdmud_unlock(&direction->lock);
}

void rdmud_bounce_fill(rdmud_bounce_t *bounce, const void *device, size_t length,
                       rdmud_bounce_callback_t on_copied, void *owner)
{
    start(&fills, bounce, (void *) device, length, on_copied, owner);
}

void rdmud_bounce_drain(rdmud_bounce_t *bounce, void *device, size_t length,
                        rdmud_bounce_callback_t on_copied, void *owner)
{
    start(&drains, bounce, device, length, on_copied, owner);
}

void rdmud_copy_without_bounce(const rdmud_device_copy_t *copy, const rdmud_peer_t *peer)
{
    direction_t *direction = copy->is_to_device ? &drains : &fills;
    rdmud_lock(&direction->lock);
    if (!rdmud_has_failed(peer)) {
        rdmud_device_copy(copy);
    }
    rdmud_unlock(&direction->lock);
}

static void await_direction(direction_t *direction, rdmud_name_t name)
{
    rdmud_lock(&direction->lock);
    for (rdmud_bounce_t *bounce = direction->copies.head; NULL != bounce;) {
        if (NULL == bounce->peer || name != rdmud_peer_name(bounce->peer) || is_copied(bounce)) {
            bounce = bounce->next;
        }
    }
    rdmud_unlock(&direction->lock);
}

void rdmud_bounces_await(rdmud_name_t name)
{
    await_direction(&fills, name);
    await_direction(&drains, name);
}

static void stop_direction(direction_t *direction)
{
    while (NULL != direction->copies.head) {
        (void) next_copied(direction);
    }
    rdmud_accelerator_release(direction->stream);
    direction->stream = NULL;
}

void rdmud_bounces_stop(void)
{
    if (!pool.is_open) {
        return;
    }
    (void) opal_progress_unregister(poll_copies);
    stop_direction(&fills);
    stop_direction(&drains);
    for (int i = 0; i < BUFFER_COUNT; i++) {
        rdmud_accelerator_release(pool.bounces[i].event);
    }
    rdmud_accelerator_close(buffers);
    pool.is_open = false;
}
