/* Large messages from and into buffers whose pages change between one message and the next. A
 * registration that outlived its pages would send the old bytes, or receive into the old pages. */
#include "tests/mpi/cases.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (512 * KIB)
/* Far from where the kernel puts mappings, so that no other thread fills a hole that a game left.
 */
#define PLAYGROUND ((char *) 0x1000000000)

#define expect_call(succeeded) expect(succeeded, "%s: %s", #succeeded, strerror(errno))

enum {
    TAG = 10,
    WARM_UP_ROUNDS = 8
};

/* Gives the buffer other pages, if it can at the same address. */
typedef char *change_t(char *buffer);

static uint64_t serial;

static char *map(char *address, size_t size, int flags)
{
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    expect_call(address == mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0));
    return address;
}

static char *unmap_and_map(char *buffer)
{
    expect_call(0 == munmap(buffer, SIZE));
    return map(buffer, SIZE, MAP_FIXED_NOREPLACE);
}

static char *unmap_and_map_the_middle(char *buffer)
{
    expect_call(0 == munmap(buffer + SIZE / 4, SIZE / 4));
    map(buffer + SIZE / 4, SIZE / 4, MAP_FIXED_NOREPLACE);
    return buffer;
}

static char *map_over(char *buffer)
{
    return map(buffer, SIZE, MAP_FIXED);
}

static char *discard(char *buffer)
{
    expect_call(0 == madvise(buffer, SIZE, MADV_DONTNEED));
    return buffer;
}

static void move(char *from, char *to)
{
    expect_call(to == mremap(from, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, to));
}

static char *move_away(char *buffer)
{
    move(buffer, buffer + SIZE);
    expect_call(0 == munmap(buffer + SIZE, SIZE));
    return map(buffer, SIZE, MAP_FIXED_NOREPLACE);
}

static char *move_onto(char *buffer)
{
    move(map(buffer + SIZE, SIZE, MAP_FIXED_NOREPLACE), buffer);
    return buffer;
}

static char *attach(char *address, int flags)
{
    const int id = shmget(IPC_PRIVATE, SIZE, 0600);
    expect_call(id >= 0);
    const char *attached = shmat(id, address, flags);
    expect_call(0 == shmctl(id, IPC_RMID, NULL) && address == attached);
    return address;
}

static char *attach_over(char *buffer)
{
    return attach(buffer, SHM_REMAP);
}

static char *detach_and_attach(char *buffer)
{
    expect_call(0 == shmdt(buffer));
    return attach(buffer, 0);
}

static char *free_and_allocate(char *buffer)
{
    free(buffer);
    malloc_trim(0);
    return allocate(SIZE);
}

static void fill(char *out)
{
    pattern_write(out, SIZE, pattern_seed(job.rank, job.partner, ++serial, SIZE));
}

static void transfer(const char *out, char *in, const char *what)
{
    count_payload(job.partner, SIZE);
    MPI_Sendrecv(out, SIZE, MPI_BYTE, job.partner, TAG, in, SIZE, MPI_BYTE, job.partner, TAG,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pattern_check(in, SIZE, pattern_seed(job.partner, job.rank, serial, SIZE), what);
}

static void exchange(char *out, char *in, const char *what)
{
    fill(out);
    transfer(out, in, what);
}

static void play(change_t *change, char **out, char **in, const char *what)
{
    *in = change(*in);
    *out = change(*out);
    exchange(*out, *in, what);
}
#define PLAY(change) play(change, &out, &in, "after " #change)

/* Then the buffers swap, so that each needs more rights than it had. */
static void send_read_only(char *out, char *in)
{
    fill(unmap_and_map(out));
    expect_call(0 == mprotect(out, SIZE, PROT_READ));
    transfer(out, in, "from a read-only buffer");
    expect_call(0 == mprotect(out, SIZE, PROT_READ | PROT_WRITE));
    exchange(in, out, "into a buffer that was read-only");
}

/* While the child lives, the parent's writes are copied to new pages unless they are pinned. */
static void exchange_beside_child(char *out, char *in)
{
    int ends[2];
    int status;
    expect_call(0 == pipe(ends));
    const pid_t child = fork();
    expect_call(child >= 0);
    if (0 == child) {
        close(ends[1]);
        _exit(0 == read(ends[0], &status, 1) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    memset(in, 0, SIZE);
    exchange(out, in, "beside a child");
    close(ends[0]);
    close(ends[1]);
    expect(child == waitpid(child, &status, 0) && 0 == status, "the child failed");
    exchange(out, in, "after a child");
}

static void play_with_mappings(void)
{
    char *out = map(PLAYGROUND, SIZE, MAP_FIXED_NOREPLACE);
    char *in = map(PLAYGROUND + 4 * SIZE, SIZE, MAP_FIXED_NOREPLACE);
    for (int i = 0; i < WARM_UP_ROUNDS; i++) {
        exchange(out, in, "while earning a connection");
    }
    PLAY(unmap_and_map);
    PLAY(map_over);
    PLAY(discard);
    PLAY(move_away);
    PLAY(move_onto);
    PLAY(unmap_and_map_the_middle);
    exchange_beside_child(out, in);
    send_read_only(out, in);
    exchange(out, in, "after swapping back");
    PLAY(attach_over);
    PLAY(detach_and_attach);
    expect_call(0 == shmdt(out) && 0 == shmdt(in));
}

/* malloc() maps what is above the threshold, and takes the rest from the heap that brk() moves. */
static void play_with_heap(size_t threshold)
{
    expect_call(1 == mallopt(M_MMAP_THRESHOLD, (int) threshold));
    char *out = allocate(SIZE);
    char *in = allocate(SIZE);
    exchange(out, in, "from the heap");
    PLAY(free_and_allocate);
    PLAY(free_and_allocate);
    free(in);
    free(out);
}

TEST_CASE(address_space)
{
    play_with_mappings();
    play_with_heap(SIZE / 2);
    play_with_heap(SIZE * 2);
}
