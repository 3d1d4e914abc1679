/* Single copy between processes, by process_vm_readv. */
#include "link/shm/shm.h"

#include "link/text.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>

/* Yama lets us admit either one process with its descendants, or every process. Ranks may have no
 * common ancestor below init, and naming one would undo what Open MPI's own shared memory has asked
 * for, so we admit all. Without Yama the call fails, and is not needed. */
void rdmud_shm_allow_single_copy(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0UL, 0UL, 0UL);
}

/* Returns 0 or an errno value. One system call moves less than 2 GiB. */
static int read_from(pid_t pid, struct iovec local, uint64_t remote)
{
    while (local.iov_len > 0) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it. */
        struct iovec there = {(void *) (uintptr_t) remote, local.iov_len};
        ssize_t moved = process_vm_readv(pid, &local, 1, &there, 1, 0);
        if (moved <= 0) {
            return 0 == moved ? EFAULT : errno;
        }
        local = (struct iovec){(char *) local.iov_base + moved, local.iov_len - (size_t) moved};
        remote += (uint64_t) moved;
    }
    return 0;
}

/* Checks that the PID really is the ring's owner, by reading the cookie from the owner's own
 * mapping. */
static void identify(rdmud_shm_peer_t *peer)
{
    uint64_t cookie = 0;
    int error = read_from(peer->address.pid, (struct iovec){&cookie, sizeof(cookie)},
                          peer->address.segment + offsetof(rdmud_shm_segment_t, cookie));
    if (0 == error && cookie != peer->address.cookie) {
        error = ESRCH;
    }
    peer->identified = 0 == error;
    peer->refusal = error;
}

static bool is_prohibition(int error)
{
    return EPERM == error || EACCES == error || ENOSYS == error;
}

void rdmud_shm_explain_refusal(const rdmud_shm_peer_t *peer, char text[RDMUD_TEXT_SIZE])
{
    rdmud_text_set(text, "process_vm_readv failed for process %d: %s", peer->address.pid,
                   strerror(peer->refusal));
    if (is_prohibition(peer->refusal)) {
        rdmud_text_append(text, "; it needs kernel.yama.ptrace_scope below 2, and a seccomp "
                                "profile that allows it (in a container, add CAP_SYS_PTRACE)");
    }
}

rdmud_shm_copy_t rdmud_shm_read(rdmud_shm_peer_t *peer, void *local, uint64_t remote, size_t length)
{
    if (!peer->identified && 0 == peer->refusal) {
        identify(peer);
    }
    if (0 != peer->refusal) {
        return RDMUD_SHM_FORBIDDEN;
    }
    int error = read_from(peer->address.pid, (struct iovec){local, length}, remote);
    if (0 == error) {
        return RDMUD_SHM_COPIED;
    }
    if (is_prohibition(error)) {
        peer->refusal = error;
        return RDMUD_SHM_FORBIDDEN;
    }
    errno = error;
    return RDMUD_SHM_FAILED;
}
