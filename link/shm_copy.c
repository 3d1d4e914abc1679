/* Single copy between processes, by process_vm_readv and process_vm_writev. */
#include "link/shm.h"

#include "link/text.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>

/* Yama takes one process, with its descendants, or all. Ranks need share no ancestor short of
 * init, and naming one would undo what Open MPI's own shared memory has asked for.
 * Without Yama the call fails, and is not needed. */
void rdmud_shm_allow_single_copy(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0UL, 0UL, 0UL);
}

/* Returns 0 or an errno value. One system call moves less than 2 GiB. */
static int transfer(pid_t pid, rdmud_shm_direction_t direction, struct iovec local, uint64_t remote)
{
    while (local.iov_len > 0) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it. */
        struct iovec there = {(void *) (uintptr_t) remote, local.iov_len};
        ssize_t moved = RDMUD_SHM_READ == direction
                            ? process_vm_readv(pid, &local, 1, &there, 1, 0)
                            : process_vm_writev(pid, &local, 1, &there, 1, 0);
        if (moved <= 0) {
            return 0 == moved ? EFAULT : errno;
        }
        local = (struct iovec){(char *) local.iov_base + moved, local.iov_len - (size_t) moved};
        remote += (uint64_t) moved;
    }
    return 0;
}

/* Reads the cookie from the owner's own mapping, so that no copy goes to another process. */
static void identify(rdmud_shm_peer_t *peer)
{
    uint64_t cookie = 0;
    int error = transfer(peer->address.pid, RDMUD_SHM_READ, (struct iovec){&cookie, sizeof(cookie)},
                         peer->address.segment + offsetof(rdmud_shm_segment_t, cookie));
    if (0 == error && cookie != peer->address.cookie) {
        error = ESRCH;
    }
    peer->identified = 0 == error;
    peer->refusal[RDMUD_SHM_READ] = peer->refusal[RDMUD_SHM_WRITE] = error;
}

bool rdmud_shm_can_copy(rdmud_shm_peer_t *peer, rdmud_shm_direction_t direction)
{
    if (!peer->identified && 0 == peer->refusal[direction]) {
        identify(peer);
    }
    return 0 == peer->refusal[direction];
}

static bool is_prohibition(int error)
{
    return EPERM == error || EACCES == error || ENOSYS == error;
}

void rdmud_shm_explain_refusal(const rdmud_shm_peer_t *peer, char text[RDMUD_TEXT_SIZE])
{
    bool reading = 0 != peer->refusal[RDMUD_SHM_READ];
    int error = peer->refusal[reading ? RDMUD_SHM_READ : RDMUD_SHM_WRITE];
    rdmud_text_set(text, "process_vm_%s failed for process %d: %s", reading ? "readv" : "writev",
                   peer->address.pid, strerror(error));
    if (is_prohibition(error)) {
        rdmud_text_append(text, "; it needs kernel.yama.ptrace_scope below 2, and a seccomp "
                                "profile that allows it (in a container, add CAP_SYS_PTRACE)");
    }
}

static rdmud_shm_copy_t copy(rdmud_shm_peer_t *peer, rdmud_shm_direction_t direction,
                             struct iovec local, uint64_t remote)
{
    if (!rdmud_shm_can_copy(peer, direction)) {
        return RDMUD_SHM_FORBIDDEN;
    }
    int error = transfer(peer->address.pid, direction, local, remote);
    if (0 == error) {
        return RDMUD_SHM_COPIED;
    }
    if (is_prohibition(error)) {
        peer->refusal[direction] = error;
        return RDMUD_SHM_FORBIDDEN;
    }
    errno = error;
    return RDMUD_SHM_FAILED;
}

rdmud_shm_copy_t rdmud_shm_read(rdmud_shm_peer_t *peer, void *local, uint64_t remote, size_t length)
{
    return copy(peer, RDMUD_SHM_READ, (struct iovec){local, length}, remote);
}

rdmud_shm_copy_t rdmud_shm_write(rdmud_shm_peer_t *peer, const void *local, uint64_t remote,
                                 size_t length)
{
    return copy(peer, RDMUD_SHM_WRITE, (struct iovec){(void *) local, length}, remote);
}
