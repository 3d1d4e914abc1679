/* Point-to-point with a GPU's buffers. */
#include "tests/device/buffer.h"

#include <stdlib.h>

typedef enum send_mode {
    MODE_STANDARD,
    MODE_SYNCHRONOUS,
    MODE_BUFFERED,
    MODE_PERSISTENT,
    MODE_PERSISTENT_BUFFERED,
    MODE_UNEXPECTED,
    MODE_COUNT
} send_mode_t;

enum {
    LARGEST = 300 * BLOCK_SIZE,
    FLOOD_COUNT = 40, /* more than there are staging buffers */
};

static void start_send(const buffer_t *out, int peer, send_mode_t mode, MPI_Request *request)
{
    if (MODE_SYNCHRONOUS == mode) {
        MPI_Issend(BUFFER_ARGS(*out), peer, 0, MPI_COMM_WORLD, request);
    } else if (MODE_BUFFERED == mode) {
        MPI_Bsend(BUFFER_ARGS(*out), peer, 0, MPI_COMM_WORLD);
    } else if (MODE_PERSISTENT == mode) {
        MPI_Send_init(BUFFER_ARGS(*out), peer, 0, MPI_COMM_WORLD, request);
        MPI_Start(request);
    } else if (MODE_PERSISTENT_BUFFERED == mode) {
        MPI_Bsend_init(BUFFER_ARGS(*out), peer, 0, MPI_COMM_WORLD, request);
        MPI_Start(request);
    } else if (MODE_UNEXPECTED == mode) {
        MPI_Isend(BUFFER_ARGS(*out), peer, 0, MPI_COMM_WORLD, request);
    } else {
        MPI_Send(BUFFER_ARGS(*out), peer, 0, MPI_COMM_WORLD);
    }
}

static void exchange(int peer, layout_t from, layout_t to, send_mode_t mode)
{
    static uint64_t serial;
    const uint64_t wanted = pattern_seed(peer, job.rank, ++serial, from.size);
    buffer_t out = buffer_make(from, pattern_seed(job.rank, peer, serial, from.size));
    buffer_t in = buffer_make(to, ~wanted);
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Request send = MPI_REQUEST_NULL;
    if (MODE_UNEXPECTED != mode) {
        MPI_Irecv(BUFFER_ARGS(in), peer, 0, MPI_COMM_WORLD, &receive);
    }
    start_send(&out, peer, mode, &send);
    if (MODE_UNEXPECTED == mode) {
        MPI_Probe(peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(BUFFER_ARGS(in), peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    buffer_check(&in, wanted);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    if (MPI_REQUEST_NULL != send) {
        MPI_Request_free(&send);
    }
    count_payload(peer, from.size);
    buffer_free(&out);
    buffer_free(&in);
}

/* Each side on the host or the device, with gaps or without, in each mode and protocol. */
static void exchange_every_way(int peer)
{
    static const size_t sizes[] = {0, 5, BLOCK_SIZE, 20 * BLOCK_SIZE, LARGEST};
    int room = 8 * LARGEST;
    void *attached = allocate((size_t) room);
    MPI_Buffer_attach(attached, room);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const int ways = sizes[i] < BLOCK_SIZE ? 4 : 16;
        for (int way = 0; way < ways; way++) {
            const layout_t from = {0 != (way & 1), 0 != (way & 4), sizes[i]};
            const layout_t to = {0 != (way & 2), 0 != (way & 8), sizes[i]};
            for (int mode = 0; mode < MODE_COUNT && (from.is_on_device || to.is_on_device);
                 mode++) {
                exchange(peer, from, to, (send_mode_t) mode);
            }
        }
    }
    MPI_Buffer_detach(&attached, &room);
    free(attached);
}

TEST_CASE(device_messages)
{
    warm_up();
    exchange_every_way(job.partner);
}

TEST_CASE(device_self)
{
    exchange_every_way(job.rank);
}

/* The helper thread matches messages for a GPU's buffers, and leaves the copying to the program. */
TEST_CASE(device_away)
{
    static const size_t sizes[] = {5, 20 * BLOCK_SIZE, LARGEST};
    warm_up();
    for (int i = 0; i < (int) COUNT_OF(sizes); i++) {
        MPI_Request requests[3];
        const uint64_t wanted = pattern_seed(job.partner, job.rank, i, sizes[i]);
        const layout_t layout = {.is_on_device = true, .size = sizes[i]};
        buffer_t in = buffer_make(layout, ~wanted);
        buffer_t out = buffer_make(layout, pattern_seed(job.rank, job.partner, i, sizes[i]));
        count_payload(job.partner, sizes[i]);
        MPI_Irecv(BUFFER_ARGS(in), job.partner, 0, MPI_COMM_WORLD, &requests[0]);
        if (job.leads) {
            expect(await_file(job.partner, i), "the partner did not post its receives");
        } else {
            MPI_Irecv(NULL, 0, MPI_BYTE, job.partner, 1, MPI_COMM_WORLD, &requests[2]);
        }
        MPI_Isend(BUFFER_ARGS(out), job.partner, 0, MPI_COMM_WORLD, &requests[1]);
        if (job.leads) {
            MPI_Ssend(NULL, 0, MPI_BYTE, job.partner, 1, MPI_COMM_WORLD);
        }
        leave_file(job.rank, i);
        expect(job.leads || await_file(job.partner, i), "a GPU's message held up a later one");
        MPI_Waitall(job.leads ? 2 : 3, requests, MPI_STATUSES_IGNORE);
        buffer_check(&in, wanted);
        buffer_free(&in);
        buffer_free(&out);
    }
}

/* Many large messages from the host to the device at once, which ob1 fetches with gets. */
TEST_CASE(device_flood)
{
    buffer_t out[FLOOD_COUNT];
    buffer_t in[FLOOD_COUNT];
    MPI_Request requests[2 * FLOOD_COUNT];
    warm_up();
    for (int i = 0; i < FLOOD_COUNT; i++) {
        const size_t size = 256 * KIB - FLOOD_COUNT / 2 + (size_t) i;
        out[i] = buffer_make((layout_t){.size = size},
                             pattern_seed(job.rank, job.partner, (uint64_t) i, size));
        in[i] = buffer_make((layout_t){.is_on_device = true, .size = size}, 0);
        count_payload(job.partner, size);
    }
    for (int i = 0; i < FLOOD_COUNT; i++) {
        MPI_Irecv(BUFFER_ARGS(in[i]), job.partner, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Isend(BUFFER_ARGS(out[i]), job.partner, i, MPI_COMM_WORLD, &requests[FLOOD_COUNT + i]);
    }
    MPI_Waitall(2 * FLOOD_COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < FLOOD_COUNT; i++) {
        buffer_check(&in[i], pattern_seed(job.partner, job.rank, (uint64_t) i, in[i].layout.size));
        buffer_free(&out[i]);
        buffer_free(&in[i]);
    }
}
