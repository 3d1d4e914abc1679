/* One message whose length and offsets do not fit 32 bits. The sender maps one tile over and over,
 * so only the receiver needs the memory. */
#include "tests/mpi/cases.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TAG = 14,
    TILES = 4096,
    GUARD = 4096
};

/* An odd number of the largest usual pages: an offset that wraps lands elsewhere in its tile. */
#define TILE (17 * (64 * KIB))
#define SIZE (TILES * TILE - 3 * sizeof(uint64_t))
#define WORDS ((int) (SIZE / sizeof(uint64_t)))

static unsigned char *map(void *place, size_t size, int flags, int descriptor)
{
    void *memory = mmap(place, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    expect(MAP_FAILED != memory, "cannot map %zu bytes", size);
    return memory;
}

static void send_huge(unsigned char *bytes)
{
    const int tile = memfd_create("tile", MFD_CLOEXEC);
    expect(tile >= 0 && 0 == ftruncate(tile, TILE), "cannot make the tile");
    for (size_t i = 0; i < TILES; i++) {
        map(bytes + i * TILE, TILE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, tile);
    }
    close(tile);
    pattern_write(bytes, TILE, pattern_seed(job.rank, job.partner, 0, SIZE));
    count_payload(job.partner, SIZE);
    MPI_Send(bytes, WORDS, MPI_UINT64_T, job.partner, TAG, MPI_COMM_WORLD);
    explicit_bzero(bytes, TILE);
}

static void expect_size(const MPI_Status *status)
{
    int words;
    MPI_Get_count(status, MPI_UINT64_T, &words);
    expect(WORDS == words, "the status has %d words, not %d", words, WORDS);
}

static void receive_huge(unsigned char *bytes)
{
    MPI_Status status;
    (void) madvise(bytes, SIZE, MADV_HUGEPAGE);
    MPI_Probe(job.partner, TAG, MPI_COMM_WORLD, &status);
    expect_size(&status);
    MPI_Recv(bytes, WORDS, MPI_UINT64_T, job.partner, TAG, MPI_COMM_WORLD, &status);
    expect_size(&status);

    pattern_check(bytes, TILE, pattern_seed(job.partner, job.rank, 0, SIZE), "the first tile");
    for (size_t offset = TILE; offset < SIZE; offset += TILE) {
        expect(0 == memcmp(bytes, bytes + offset, SIZE - offset < TILE ? SIZE - offset : TILE),
               "the tile at offset %zu is wrong", offset);
    }
    for (size_t i = 0; i < GUARD; i++) {
        expect(0 == bytes[SIZE + i], "the message overran its buffer");
    }
}

TEST_CASE(huge)
{
    const size_t room = TILES * TILE + GUARD;
    unsigned char *bytes = map(NULL, room, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    (job.leads ? send_huge : receive_huge)(bytes);
    munmap(bytes, room);
}
