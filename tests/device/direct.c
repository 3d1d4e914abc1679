/* With gpu_direct, the strict device reads and writes the GPU's memory. Whatever is staged instead
 * shows in the bytes that the GPU has copied. */
#include "tests/device/buffer.h"
#include "tests/mpi/window.h"

enum {
    SIZE = 1 << 20,
    MOST_ATTEMPTS = 200,
    BROKEN_ROUNDS = 12,
    CACHED_RANGES = 128, /* as docs/gpu.md gives them */
    RANGE_SIZE = 32 << 10,
};

typedef struct scene {
    window_t window;
    buffer_t out[2]; /* on the host, and on the device */
    buffer_t in[2];
    uint64_t serial;
} scene_t;

static void open_scene(scene_t *scene)
{
    warm_up();
    scene->window = window_open(FLAVOUR_CREATE, SIZE, MPI_INFO_NULL);
    scene->serial = 0;
    for (int i = 0; i < 2; i++) {
        scene->out[i] = buffer_make((layout_t){.is_on_device = 1 == i, .size = SIZE}, 0);
        scene->in[i] = buffer_make((layout_t){.is_on_device = 1 == i, .size = SIZE}, 0);
    }
}

static void close_scene(scene_t *scene)
{
    window_close(&scene->window);
    buffer_free(&scene->out[0]);
    buffer_free(&scene->in[0]);
}

/* The shadow may have moved since the buffer was made. */
static unsigned char *bytes_of(const buffer_t *buffer)
{
    return buffer->layout.is_on_device
               ? device()->shadow + ((unsigned char *) buffer->address - device()->memory)
               : buffer->bytes;
}

static void exchange(scene_t *scene, const buffer_t *out, const buffer_t *in)
{
    const uint64_t serial = ++scene->serial;
    pattern_write(bytes_of(out), SIZE, pattern_seed(job.rank, job.partner, serial, SIZE));
    MPI_Sendrecv(BUFFER_ARGS(*out), job.partner, 0, BUFFER_ARGS(*in), job.partner, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pattern_check(bytes_of(in), SIZE, pattern_seed(job.partner, job.rank, serial, SIZE),
                  "a message");
    count_payload(job.partner, SIZE);
}

static void put_and_get(scene_t *scene)
{
    const uint64_t seed = pattern_seed(job.rank, job.partner, ++scene->serial, SIZE);
    MPI_Win window = scene->window.handle;
    pattern_write(bytes_of(&scene->out[1]), SIZE, seed);
    MPI_Win_lock(MPI_LOCK_SHARED, job.partner, 0, window);
    MPI_Put(BUFFER_ARGS(scene->out[1]), job.partner, 0, SIZE, MPI_BYTE, window);
    MPI_Win_flush(job.partner, window);
    MPI_Get(BUFFER_ARGS(scene->in[1]), job.partner, 0, SIZE, MPI_BYTE, window);
    MPI_Win_unlock(job.partner, window);
    pattern_check(bytes_of(&scene->in[1]), SIZE, seed, "a get");
    count_payload(job.partner, SIZE);
}

/* The GPU is at six ends of this rank's transfers. Returns how many of them were staged. */
static size_t run_round(scene_t *scene)
{
    const size_t before = device()->copied_bytes;
    exchange(scene, &scene->out[1], &scene->in[1]);
    exchange(scene, &scene->out[1], &scene->in[0]);
    exchange(scene, &scene->out[0], &scene->in[1]);
    put_and_get(scene);
    return (device()->copied_bytes - before + SIZE - 1) / SIZE;
}

/* On a busy machine the first rounds may come before the connection. */
static void settle(scene_t *scene)
{
    for (int attempt = 0, is_staged = 1; is_staged; attempt++) {
        expect(attempt < MOST_ATTEMPTS, "every round was staged");
        is_staged = 0 != run_round(scene);
        MPI_Allreduce(MPI_IN_PLACE, &is_staged, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
}

static void expect_round(scene_t *scene, size_t staged, size_t pins, const char *when)
{
    const size_t pins_before = device()->pins;
    const size_t found = run_round(scene);
    expect(staged == found, "%s, %zu transfers were staged and not %zu", when, found, staged);
    expect(pins == device()->pins - pins_before, "%s, %zu ranges were pinned and not %zu", when,
           device()->pins - pins_before, pins);
}

TEST_CASE(device_unstaged)
{
    scene_t scene;
    open_scene(&scene);
    settle(&scene);
    expect_round(&scene, 0, 0, "with the same buffers");
    device()->reallocate();
    expect_round(&scene, 0, 2, "with new buffers at the same addresses");
    close_scene(&scene);
}

TEST_CASE(device_fallback)
{
    scene_t scene;
    open_scene(&scene);
    settle(&scene);
    device()->reallocate();
    device()->can_be_pinned = job.leads;
    expect_round(&scene, job.leads ? 1 : 6, job.leads ? 2 : 0, "with one GPU that can be pinned");
    device()->reallocate();
    device()->can_be_pinned = true;
    device()->is_managed = true;
    expect_round(&scene, 6, 0, "with managed memory");
    close_scene(&scene);
}

/* Range `i` holds the pattern of `i`. */
static void put_ranges(scene_t *scene, const buffer_t *ranges, int first, int count, size_t pins)
{
    const size_t pins_before = device()->pins;
    const size_t copies_before = device()->copies;
    MPI_Win window = scene->window.handle;
    MPI_Win_lock(MPI_LOCK_SHARED, job.partner, 0, window);
    for (int i = first; i < first + count; i++) {
        MPI_Put(BUFFER_ARGS(ranges[i]), job.partner, 0, RANGE_SIZE, MPI_BYTE, window);
        MPI_Win_flush(job.partner, window);
        MPI_Get(scene->in[0].address, RANGE_SIZE, MPI_BYTE, job.partner, 0, RANGE_SIZE, MPI_BYTE,
                window);
        MPI_Win_flush(job.partner, window);
        pattern_check(scene->in[0].bytes, RANGE_SIZE, (uint64_t) i, "a put");
        count_payload(job.partner, RANGE_SIZE);
    }
    MPI_Win_unlock(job.partner, window);
    expect(copies_before == device()->copies, "the puts from range %d on were staged", first);
    expect(pins == device()->pins - pins_before, "from range %d on, %zu were pinned and not %zu",
           first, device()->pins - pins_before, pins);
}

/* A full cache unpins the range that was used longest ago, and no other. */
TEST_CASE(device_eviction)
{
    scene_t scene;
    buffer_t ranges[CACHED_RANGES + 1];
    open_scene(&scene);
    settle(&scene);
    for (int i = 0; i <= CACHED_RANGES; i++) {
        ranges[i] = buffer_make((layout_t){.is_on_device = true, .size = RANGE_SIZE}, (uint64_t) i);
    }
    put_ranges(&scene, ranges, 0, CACHED_RANGES, CACHED_RANGES);
    put_ranges(&scene, ranges, 0, 1, 0);
    put_ranges(&scene, ranges, CACHED_RANGES, 1, 1);
    put_ranges(&scene, ranges, 2, CACHED_RANGES - 1, 0);
    put_ranges(&scene, ranges, 0, 2, 1);
    close_scene(&scene);
}

/* For a job whose connections break. Touching the GPU's memory would be a segmentation fault. */
TEST_CASE(device_repeated)
{
    scene_t scene;
    open_scene(&scene);
    size_t staged = 0;
    for (int round = 0; round < BROKEN_ROUNDS; round++) {
        staged += run_round(&scene);
    }
    expect(0 != staged && 0 != device()->pins, "%zu transfers were staged, and %zu ranges pinned",
           staged, (size_t) device()->pins);
    close_scene(&scene);
}
