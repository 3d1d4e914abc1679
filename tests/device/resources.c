/* What an accelerator may cost: little memory for its buffers, and nothing for the host's. */
#include "tests/device/buffer.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum {
    LARGE_SIZE = 48 << 20,
    PIECES = 192,
    MOST_GROWTH_KIB = 16 << 10,
};

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void send_between(const buffer_t *out, const buffer_t *in)
{
    MPI_Sendrecv(BUFFER_ARGS(*out), job.partner, 0, BUFFER_ARGS(*in), job.partner, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    count_payload(job.partner, LARGE_SIZE);
}

/* Each step overwrites one pattern with another. An earlier case's peak would hide this one's, so
 * it must follow none that takes much memory. */
TEST_CASE(device_footprint)
{
    const uint64_t mine = pattern_seed(job.rank, job.partner, 0, LARGE_SIZE);
    const uint64_t theirs = pattern_seed(job.partner, job.rank, 0, LARGE_SIZE);
    buffer_t host = buffer_make((layout_t){.size = LARGE_SIZE}, mine);
    buffer_t gpu = buffer_make((layout_t){.is_on_device = true, .size = LARGE_SIZE}, 0);
    MPI_Win window;
    MPI_Win_create(host.address, LARGE_SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    warm_up();
    const long before = peak_kib();

    send_between(&host, &gpu);
    buffer_check(&gpu, theirs);
    pattern_write(gpu.bytes, LARGE_SIZE, mine + 1);
    send_between(&gpu, &host);
    buffer_check(&host, theirs + 1);

    pattern_write(gpu.bytes, LARGE_SIZE, mine + 2);
    MPI_Win_fence(0, window);
    for (int offset = 0, size = LARGE_SIZE / PIECES; offset < LARGE_SIZE; offset += size) {
        MPI_Put((char *) gpu.address + offset, size, MPI_BYTE, job.partner, offset, size, MPI_BYTE,
                window);
    }
    MPI_Win_fence(0, window);
    count_payload(job.partner, LARGE_SIZE);
    buffer_check(&host, theirs + 2);
    pattern_write(host.bytes, LARGE_SIZE, mine + 3);
    MPI_Win_fence(0, window);
    MPI_Get(BUFFER_ARGS(gpu), job.partner, 0, LARGE_SIZE, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    buffer_check(&gpu, theirs + 3);

    const long growth = peak_kib() - before;
    expect(growth <= MOST_GROWTH_KIB, "staging took %ld KiB", growth);
    fprintf(stderr, "cases: staging grew rank %d by %ld KiB\n", job.rank, growth);
    MPI_Win_free(&window);
    buffer_free(&host);
    buffer_free(&gpu);
}

/* No byte of a host buffer passes through the accelerator. */
TEST_CASE(device_unused)
{
    const size_t before = device()->copies;
    warm_up();
    for (size_t size = 1; size <= 4 * MIB; size *= 4) {
        exchange_messages(job.partner, job.partner, 0, 0, size);
    }
    expect(before == device()->copies, "host buffers were copied by the accelerator");
}

/* pml/cm would have made a convertor, which asks the accelerator after rdmud has. */
static void expect_direct(const char *call)
{
    Dl_info asker;
    expect(0 != dladdr(atomic_exchange(&device()->last_asker, NULL), &asker)
               && NULL != strstr(strrchr(asker.dli_fname, '/'), "rdmud"),
           "%s did not take the direct path", call);
}

/* For the MTL. It must be the first of its job, when nothing can hold back a small send. */
TEST_CASE(device_direct)
{
    int out = job.rank;
    int in[2] = {-1, -1};
    MPI_Request requests[2];
    exchange_messages(job.partner, job.partner, 0, 0, 8);
    MPI_Irecv(&in[0], 1, MPI_INT, job.partner, 1, MPI_COMM_WORLD, &requests[0]);
    expect_direct("MPI_Irecv");
    MPI_Send(&out, 1, MPI_INT, job.partner, 1, MPI_COMM_WORLD);
    expect_direct("MPI_Send");
    MPI_Isend(&out, 1, MPI_INT, job.partner, 2, MPI_COMM_WORLD, &requests[1]);
    expect_direct("MPI_Isend");
    MPI_Recv(&in[1], 1, MPI_INT, job.partner, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect_direct("MPI_Recv");
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect(job.partner == in[0] && job.partner == in[1], "got %d and %d", in[0], in[1]);
}
