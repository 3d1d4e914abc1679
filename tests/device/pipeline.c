/* The network moves data while the GPU's copies of the same transfer are unfinished, and sends that
 * wait hold little host memory. The copies are held back, so nothing here depends on timing. */
#include "tests/device/buffer.h"
#include "tests/mpi/window.h"

#include <stdlib.h>
#include <string.h>

enum {
    SIZE = 1 << 20,
    SIGNAL_TAG = 1,
    PROBE_OFFSET = 1000, /* in the first chunk */
    PROBE_SIZE = 64,
    BACKLOG_COUNT = 1000,
    BACKLOG_SIZE = 30000, /* eager in both components */
    MOST_BACKLOG = 12 << 20,
};

static void make_progress(void)
{
    int has_come = 0;
    MPI_Iprobe(job.partner, SIGNAL_TAG, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
}

static void signal_partner(void)
{
    MPI_Send(NULL, 0, MPI_BYTE, job.partner, SIGNAL_TAG, MPI_COMM_WORLD);
}

static void await_partner(void)
{
    MPI_Recv(NULL, 0, MPI_BYTE, job.partner, SIGNAL_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Looks into a buffer that is still being written, which no real program may. */
static void await_first_chunk(const unsigned char *arriving, const buffer_t *model)
{
    while (0 != memcmp(arriving + PROBE_OFFSET, model->bytes + PROBE_OFFSET, PROBE_SIZE)) {
        make_progress();
    }
    signal_partner();
}

static void expect_overlap(const char *what)
{
    expect(device()->unfinished_copies >= 2, "%s did not overlap its copies", what);
    device()->allowed_copies = SIZE_MAX;
}

/* Only the first copy may finish. Its data reaches the partner while the next ones are under way.
 */
static void leave_the_device(const window_t *window)
{
    const uint64_t seed = NULL == window ? 1 : 2;
    buffer_t data = buffer_make((layout_t){.is_on_device = job.leads, .size = SIZE}, seed);
    MPI_Request request;
    if (job.leads) {
        device()->allowed_copies = 1;
        if (NULL == window) {
            MPI_Isend(BUFFER_ARGS(data), job.partner, 0, MPI_COMM_WORLD, &request);
        } else {
            MPI_Rput(BUFFER_ARGS(data), job.partner, 0, SIZE, MPI_BYTE, window->handle, &request);
        }
        await_partner();
        expect_overlap(NULL == window ? "a send" : "a put");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        count_payload(job.partner, SIZE);
    } else if (NULL == window) {
        buffer_t in = buffer_make(data.layout, ~seed);
        MPI_Irecv(BUFFER_ARGS(in), job.partner, 0, MPI_COMM_WORLD, &request);
        await_first_chunk(in.bytes, &data);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        buffer_check(&in, seed);
        buffer_free(&in);
    } else {
        await_first_chunk(window->bytes, &data);
    }
    buffer_free(&data);
}

/* No copy may finish, and yet a second chunk arrives and starts its own. */
static void await_two_chunks(MPI_Request *request, const char *what)
{
    for (int is_done = 0; !is_done && device()->unfinished_copies < 2;) {
        MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
    }
    expect_overlap(what);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

TEST_CASE(device_pipeline)
{
    warm_up();
    leave_the_device(NULL);
    window_t window = window_open(FLAVOUR_CREATE, SIZE, MPI_INFO_NULL);
    MPI_Win_lock(MPI_LOCK_SHARED, job.partner, 0, window.handle);
    leave_the_device(&window);
    if (job.leads) {
        MPI_Win_flush(job.partner, window.handle);
        buffer_t in = buffer_make((layout_t){.is_on_device = true, .size = SIZE}, 0);
        MPI_Request request;
        device()->allowed_copies = 0;
        MPI_Rget(BUFFER_ARGS(in), job.partner, 0, SIZE, MPI_BYTE, window.handle, &request);
        await_two_chunks(&request, "a get");
        buffer_check(&in, 2);
    }
    MPI_Win_unlock(job.partner, window.handle);
    window_close(&window);
}

/* For the MTL, whose receiver fetches from a host and is sent chunks from a GPU. */
TEST_CASE(device_pipeline_chunks)
{
    for (int is_from_device = 0; is_from_device <= 1; is_from_device++) {
        const layout_t layout = {.is_on_device = !job.leads || is_from_device, .size = SIZE};
        buffer_t data = buffer_make(layout, job.leads ? 3 : 0);
        if (job.leads) {
            MPI_Send(BUFFER_ARGS(data), job.partner, 0, MPI_COMM_WORLD);
            count_payload(job.partner, SIZE);
        } else {
            MPI_Request request;
            device()->allowed_copies = 0;
            MPI_Irecv(BUFFER_ARGS(data), job.partner, 0, MPI_COMM_WORLD, &request);
            await_two_chunks(&request, "a receive");
        }
        buffer_check(&data, 3);
        buffer_free(&data);
    }
}

/* The receiver stays outside MPI until every send has started. */
TEST_CASE(device_backlog)
{
    static buffer_t buffers[BACKLOG_COUNT];
    static MPI_Request requests[BACKLOG_COUNT];
    for (int i = 0; i < BACKLOG_COUNT; i++) {
        buffers[i] = buffer_make((layout_t){.is_on_device = true, .size = BACKLOG_SIZE},
                                 job.leads ? pattern_seed(0, 1, (uint64_t) i, BACKLOG_SIZE) : 0);
    }
    warm_up();
    const size_t before = device()->copied_bytes;
    if (job.leads) {
        expect(await_file(job.partner, 0), "the partner did not leave MPI");
        for (int i = 0; i < BACKLOG_COUNT; i++) {
            MPI_Isend(BUFFER_ARGS(buffers[i]), job.partner, 0, MPI_COMM_WORLD, &requests[i]);
            count_payload(job.partner, BACKLOG_SIZE);
        }
        const size_t copied = device()->copied_bytes - before;
        expect(copied <= MOST_BACKLOG, "waiting sends took %zu bytes off the GPU", copied);
        leave_file(job.rank, 0);
        MPI_Waitall(BACKLOG_COUNT, requests, MPI_STATUSES_IGNORE);
        return;
    }
    leave_file(job.rank, 0);
    expect(await_file(job.partner, 0), "the partner's sends did not return");
    for (int i = 0; i < BACKLOG_COUNT; i++) {
        MPI_Recv(BUFFER_ARGS(buffers[i]), job.partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        buffer_check(&buffers[i], pattern_seed(0, 1, (uint64_t) i, BACKLOG_SIZE));
    }
}
