/* Copies are held back until they occupy all that staging has. */
#include "tests/device/exhaustion.h"

#include "tests/device/buffer.h"

enum {
    CHUNKS = 16, /* as docs/gpu.md gives them */
    BOUNCE_BUFFERS = 32,
    ACCESS_SIZE = 3 << 20, /* more than the chunks hold */
    MESSAGE_SIZE = 512 << 10,
    PATIENCE = 20, /* seconds */
};

typedef struct ring {
    MPI_Comm comm;
    MPI_Win window;
    int next;
    int previous;
} ring_t;

static void await_held_copies(const ring_t *ring, size_t count, const char *what)
{
    const double deadline = MPI_Wtime() + PATIENCE;
    for (int found; device()->unfinished_copies < count && MPI_Wtime() < deadline;) {
        MPI_Iprobe(ring->previous, 1, ring->comm, &found, MPI_STATUS_IGNORE);
    }
    expect(count == device()->unfinished_copies, "%zu %s are in use, and not %zu",
           (size_t) device()->unfinished_copies, what, count);
}

static buffer_t start_put(const ring_t *ring, uint64_t seed)
{
    buffer_t out = buffer_make((layout_t){.is_on_device = true, .size = ACCESS_SIZE}, seed);
    MPI_Put(BUFFER_ARGS(out), ring->next, 0, ACCESS_SIZE, MPI_BYTE, ring->window);
    count_payload(ring->next, ACCESS_SIZE);
    return out;
}

static void get_back(const ring_t *ring, uint64_t seed)
{
    buffer_t in = buffer_make((layout_t){.is_on_device = true, .size = ACCESS_SIZE}, 0);
    MPI_Win_flush(ring->next, ring->window);
    MPI_Get(BUFFER_ARGS(in), ring->next, 0, ACCESS_SIZE, MPI_BYTE, ring->window);
    MPI_Win_flush(ring->next, ring->window);
    buffer_check(&in, seed);
}

static void exhaust_chunks(const ring_t *ring)
{
    device()->allowed_copies = 0;
    start_put(ring, 1);
    await_held_copies(ring, CHUNKS, "chunks");
    device()->allowed_copies = SIZE_MAX;
    get_back(ring, 1);
}

/* A put and a get must end while sends hold every buffer. */
static void exhaust_bounce_buffers(const ring_t *ring)
{
    buffer_t out = buffer_make((layout_t){.is_on_device = true, .size = MESSAGE_SIZE}, 2);
    buffer_t in[BOUNCE_BUFFERS];
    MPI_Request requests[2 * BOUNCE_BUFFERS];
    device()->allowed_copies = 0;
    for (int i = 0; i < BOUNCE_BUFFERS; i++) {
        in[i] = buffer_make((layout_t){.size = MESSAGE_SIZE}, 0);
        MPI_Irecv(BUFFER_ARGS(in[i]), ring->previous, 0, ring->comm, &requests[i]);
        MPI_Isend(BUFFER_ARGS(out), ring->next, 0, ring->comm, &requests[BOUNCE_BUFFERS + i]);
        count_payload(ring->next, MESSAGE_SIZE);
    }
    await_held_copies(ring, BOUNCE_BUFFERS, "bounce buffers");
    start_put(ring, 3);
    get_back(ring, 3);
    device()->allowed_copies = SIZE_MAX;
    MPI_Waitall(2 * BOUNCE_BUFFERS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BOUNCE_BUFFERS; i++) {
        buffer_check(&in[i], 2);
        buffer_free(&in[i]);
    }
}

void exhaust_staging(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    ring_t ring = {comm, .next = (job.rank + 1) % size, .previous = (job.rank + size - 1) % size};
    buffer_t exposed = buffer_make((layout_t){.size = ACCESS_SIZE}, 0);
    MPI_Win_create(exposed.address, ACCESS_SIZE, 1, MPI_INFO_NULL, comm, &ring.window);
    MPI_Win_lock(MPI_LOCK_SHARED, ring.next, 0, ring.window);
    exhaust_chunks(&ring);
    exhaust_bounce_buffers(&ring);
    MPI_Win_unlock(ring.next, ring.window);
    MPI_Win_free(&ring.window);
    buffer_free(&exposed);
}

TEST_CASE(device_exhaustion)
{
    exhaust_staging(MPI_COMM_WORLD);
}
