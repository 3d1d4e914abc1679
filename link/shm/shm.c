/* Making, finding and waking rings. A segment is a memfd, which peers open as /proc/PID/fd/N. They
 * open its owner's pipe in the same way, and only for the moment of a wake-up. */
#include "link/shm/shm.h"

#include "link/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PATH_SIZE = 48,
    WAKE_UPS_PER_READ = 16,
};

static bool ring_size_valid(uint64_t bytes)
{
    return bytes >= RDMUD_SHM_MIN_RING && bytes <= RDMUD_SHM_MAX_RING && 0 == (bytes & (bytes - 1));
}

static size_t max_span(size_t ring_bytes)
{
    return RDMUD_MIN(ring_bytes / 4, (size_t) RDMUD_SHM_MAX_SPAN);
}

static size_t segment_bytes(size_t ring_bytes)
{
    return sizeof(rdmud_shm_segment_t) + ring_bytes + max_span(ring_bytes);
}

static uint64_t own_pid_namespace(void)
{
    struct stat status;
    return 0 == stat("/proc/self/ns/pid", &status) ? status.st_ino : 0;
}

/* Populates the mapping now, or the first lap of the ring would take a fault on every page. */
static bool map_ring(rdmud_shm_ring_t *ring, int descriptor, size_t bytes, char *why_not)
{
    void *segment = mmap(NULL, segment_bytes(bytes), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_POPULATE, descriptor, 0);
    if (MAP_FAILED == segment) {
        rdmud_text_set(why_not, "cannot map %zu bytes of shared memory: %s", segment_bytes(bytes),
                       strerror(errno));
        return false;
    }
    *ring = (rdmud_shm_ring_t){
        .segment = segment,
        .bytes = (uint32_t) bytes,
        .bits = (uint32_t) __builtin_ctzll(bytes),
        .max_length = (uint32_t) (max_span(bytes) - sizeof(rdmud_shm_header_t)),
    };
    return true;
}

static void unmap_ring(rdmud_shm_ring_t *ring)
{
    munmap(ring->segment, segment_bytes(ring->bytes));
    ring->segment = NULL;
}

/* Allocates the pages and fixes the size, so that no access can end in SIGBUS. */
static bool size_segment(int descriptor, size_t bytes, char *why_not)
{
    struct rlimit limit;
    if (0 == getrlimit(RLIMIT_FSIZE, &limit)
        && limit.rlim_cur < bytes) { /* growing the file would raise SIGXFSZ */
        rdmud_text_set(why_not, "the file size limit (ulimit -f) is below %zu bytes", bytes);
        return false;
    }
    int error;
    do {
        error = posix_fallocate(descriptor, 0, (off_t) bytes);
    } while (EINTR == error);
    if (0 == error && 0 != fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)) {
        error = errno;
    }
    if (0 != error) {
        rdmud_text_set(why_not, "cannot allocate %zu bytes of shared memory: %s", bytes,
                       strerror(error));
    }
    return 0 == error;
}

static bool name_segment(rdmud_shm_address_t *address, char *why_not)
{
    struct stat status;
    if (0 != fstat(address->descriptor, &status)
        || sizeof(address->cookie) != getrandom(&address->cookie, sizeof(address->cookie), 0)) {
        rdmud_text_set(why_not, "cannot identify the shared memory: %s", strerror(errno));
        return false;
    }
    address->inode = status.st_ino;
    address->pid = getpid();
    address->pid_namespace = own_pid_namespace();
    return true;
}

static bool open_pipe(rdmud_shm_t *shm, char *why_not)
{
    int ends[2];
    struct stat status = {0};
    if (0 != pipe2(ends, O_CLOEXEC | O_NONBLOCK)) {
        rdmud_text_set(why_not, "cannot create a pipe: %s", strerror(errno));
        return false;
    }
    (void) fstat(ends[0], &status); /* without the inode, nobody will write to it */
    shm->address.pipe = ends[0];
    shm->address.pipe_inode = (uint32_t) status.st_ino;
    shm->pipe_writer = ends[1];
    return true;
}

bool rdmud_shm_open(rdmud_shm_t *shm, size_t ring_bytes, char why_not[RDMUD_TEXT_SIZE])
{
    if (!ring_size_valid(ring_bytes)) {
        rdmud_text_set(why_not, "the ring's size, %zu, is not a power of two from %d to %d",
                       ring_bytes, RDMUD_SHM_MIN_RING, RDMUD_SHM_MAX_RING);
        return false;
    }
    int descriptor = memfd_create("rdmud", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0) {
        rdmud_text_set(why_not, "memfd_create failed: %s", strerror(errno));
        return false;
    }
    *shm = (rdmud_shm_t){.address = {.descriptor = descriptor, .ring_bytes = ring_bytes}};
    if (!name_segment(&shm->address, why_not)
        || !size_segment(descriptor, segment_bytes(ring_bytes), why_not)
        || !map_ring(&shm->ring, descriptor, ring_bytes, why_not)) {
        close(descriptor);
        return false;
    }
    if (!open_pipe(shm, why_not)) {
        unmap_ring(&shm->ring);
        close(descriptor);
        return false;
    }
    shm->ring.segment->cookie = shm->address.cookie;
    shm->address.segment = (uintptr_t) shm->ring.segment;
    return true;
}

void rdmud_shm_close(rdmud_shm_t *shm)
{
    atomic_store(&shm->ring.segment->is_closed, true);
    unmap_ring(&shm->ring);
    close(shm->address.descriptor);
    close(shm->address.pipe);
    close(shm->pipe_writer);
}

static int open_descriptor_of(int pid, int descriptor, int flags, char *why_not)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, descriptor);
    int opened = open(path, flags | O_CLOEXEC);
    if (opened < 0) {
        int error = errno;
        rdmud_text_set(why_not, "cannot open %s: %s", path, strerror(error));
        if (EACCES == error || EPERM == error) {
            rdmud_text_append(why_not, "; the process has another user or user namespace, "
                                       "or is not dumpable");
        } else if (ENOENT == error) {
            rdmud_text_append(why_not, "; the process has finished, or /proc does not show it");
        }
    }
    return opened;
}

static void blame_stranger(const rdmud_shm_address_t *address, char *why_not)
{
    rdmud_text_set(why_not, "process %d does not hold the ring that was published", address->pid);
}

/* Checks the file through O_PATH before opening it. If the PID now belongs to another process, the
 * descriptor may be a device, and opening a device can have side effects. */
static int open_segment(const rdmud_shm_address_t *address, char *why_not)
{
    int handle = open_descriptor_of(address->pid, address->descriptor, O_PATH, why_not);
    if (handle < 0) {
        return -1;
    }
    int descriptor = -1;
    struct stat status;
    if (0 == fstat(handle, &status) && S_ISREG(status.st_mode) && status.st_ino == address->inode
        && (size_t) status.st_size == segment_bytes(address->ring_bytes)) {
        descriptor = open_descriptor_of(getpid(), handle, O_RDWR, why_not);
    } else {
        blame_stranger(address, why_not);
    }
    close(handle);
    return descriptor;
}

bool rdmud_shm_attach(rdmud_shm_peer_t *peer, const rdmud_shm_address_t *address,
                      char why_not[RDMUD_TEXT_SIZE])
{
    if (!ring_size_valid(address->ring_bytes)) {
        rdmud_text_set(why_not, "the published address names no ring");
        return false;
    }
    uint64_t ours = own_pid_namespace();
    if (0 != ours && 0 != address->pid_namespace && ours != address->pid_namespace) {
        rdmud_text_set(why_not, "the process is in another PID namespace");
        return false;
    }
    int descriptor = open_segment(address, why_not);
    if (descriptor < 0) {
        return false;
    }
    *peer = (rdmud_shm_peer_t){.address = *address};
    bool mapped = map_ring(&peer->ring, descriptor, address->ring_bytes, why_not);
    close(descriptor);
    if (mapped && peer->ring.segment->cookie != address->cookie) {
        blame_stranger(address, why_not);
        unmap_ring(&peer->ring);
        return false;
    }
    return mapped;
}

void rdmud_shm_detach(rdmud_shm_peer_t *peer)
{
    unmap_ring(&peer->ring);
}

bool rdmud_shm_take_wake_ups(const rdmud_shm_t *shm)
{
    char bytes[WAKE_UPS_PER_READ];
    return read(shm->address.pipe, bytes, sizeof(bytes)) > 0;
}

void rdmud_shm_arm_if_empty(const rdmud_shm_t *shm)
{
    if (rdmud_shm_is_empty(shm)) {
        atomic_store(&shm->ring.segment->is_armed, true);
    }
}

/* The pipe is opened for reading too, so that the write cannot raise SIGPIPE. A failure only leaves
 * the records until the owner polls. */
void rdmud_shm_write_pipe(const rdmud_shm_peer_t *peer)
{
    char why_not[RDMUD_TEXT_SIZE];
    int handle = open_descriptor_of(peer->address.pid, peer->address.pipe, O_PATH, why_not);
    if (handle < 0) {
        return;
    }
    struct stat status;
    bool is_theirs = 0 == fstat(handle, &status) && S_ISFIFO(status.st_mode)
                     && (uint32_t) status.st_ino == peer->address.pipe_inode;
    int pipe = is_theirs ? open_descriptor_of(getpid(), handle, O_RDWR | O_NONBLOCK, why_not) : -1;
    close(handle);
    if (pipe >= 0) {
        (void) !write(pipe, "", 1);
        close(pipe);
    }
}

/* In the next lap a record may start at any cache line, so no line may be left with data that looks
 * like that lap's stamp. Checking every line is cheap, because they were just read. Clearing them
 * all would not be. */
void rdmud_shm_erase_false_stamps(const rdmud_shm_t *shm)
{
    const rdmud_shm_ring_t ring = shm->ring;
    uint64_t next_lap = shm->head + ring.bytes;
    uint64_t end = next_lap + shm->peeked_span;
    for (uint64_t line = next_lap + RDMUD_SHM_LINE; line < end; line += RDMUD_SHM_LINE) {
        _Atomic uint64_t *start = rdmud_shm_word_at(&ring, line);
        rdmud_shm_header_t header = {atomic_load_explicit(start, memory_order_relaxed)};
        if (RDMUD_UNLIKELY(header.stamp == rdmud_shm_stamp_at(&ring, line))) {
            atomic_store_explicit(start, ~header.word, memory_order_relaxed);
        }
    }
}
