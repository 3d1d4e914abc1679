/* The model's registered memory, and its access to it. Unlike hardware it keeps no pages, so it
 * follows a registration that has gone stale to the new ones. */
#include "tests/link/model/parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#undef ibv_reg_mr

enum {
    REMOTE_KEY = 1 << 30, /* so that neither key passes for the other */
    REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
};

typedef struct region {
    struct ibv_mr mr;
    const struct region *self; /* which no other kind of object has here */
    unsigned rights;
    uintptr_t shift; /* from an address to its bytes; not 0 for a GPU's memory */
} region_t;

static size_t pinned_by(size_t bytes, unsigned rights)
{
    return 0 == (rights & IBV_ACCESS_ON_DEMAND) ? bytes : 0;
}

/* Pinning fails for pages that are missing or lack the rights. Linux can tell from 5.14 on. */
static bool can_pin(const void *memory, size_t bytes, unsigned rights)
{
    int advice = 0 != (rights & IBV_ACCESS_LOCAL_WRITE) ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    size_t slack = (uintptr_t) memory % (size_t) getpagesize();
    return 0 != (rights & IBV_ACCESS_ON_DEMAND) || 0 != syscall(SYS_madvise, NULL, 0, advice)
           || 0 == syscall(SYS_madvise, (uintptr_t) memory - slack, bytes + slack, advice);
}

/* What the header calls unless the rights are a constant. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *memory, size_t bytes, uint64_t iova,
                                unsigned rights)
{
    model_before(MODEL_REGISTER);
    (void) iova;
    REQUIRE(rights,
            0 == (rights & IBV_ACCESS_REMOTE_WRITE) || 0 != (rights & IBV_ACCESS_LOCAL_WRITE));
    REQUIRE(relaxed_ordering,
            0 == (rights & IBV_ACCESS_REMOTE_WRITE) || 0 == (rights & IBV_ACCESS_RELAXED_ORDERING));
    REQUIRE(on_demand, 0 == (rights & IBV_ACCESS_ON_DEMAND)
                           || 0 != (model.odp_operations | model.ud_odp_operations));
    unsigned lacking = (model.srd.reads ? 0 : IBV_ACCESS_REMOTE_READ)
                       | (model.srd.writes ? 0 : IBV_ACCESS_REMOTE_WRITE);
    if (IBV_TRANSPORT_UNSPECIFIED == model.transport && 0 != (rights & lacking)) {
        return model_refuse(EOPNOTSUPP); /* as EFA does */
    }
    if (model.refuses_relaxed_ordering && 0 != (rights & IBV_ACCESS_RELAXED_ORDERING)) {
        return model_refuse(EINVAL);
    }
    if (bytes > model.pinnable_bytes || model.pinned + pinned_by(bytes, rights) > model.memlock) {
        return model_refuse(ENOMEM);
    }
    void *pages = memory;
    if (!can_pin(memory, bytes, rights)
        && (NULL == model.pin_peer_memory || NULL == (pages = model.pin_peer_memory(memory)))) {
        return model_refuse(EFAULT);
    }
    EXCLUSIVE;
    region_t *region = model_make(sizeof(*region));
    model_depend(region, pd);
    uint32_t key = model_number_of(region);
    *region = (region_t){{pd->context, pd, memory, bytes, .lkey = key, .rkey = key | REMOTE_KEY},
                         region,
                         rights,
                         (uintptr_t) pages - (uintptr_t) memory};
    model.pinned += pinned_by(bytes, rights);
    model.last_rights = rights;
    model.registrations++;
    return &region->mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *memory, size_t bytes, int access)
{
    return ibv_reg_mr_iova2(pd, memory, bytes, (uintptr_t) memory, (unsigned) access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    model_before(MODEL_DEREGISTER);
    EXCLUSIVE;
    model.pinned -= pinned_by(mr->length, ((region_t *) mr)->rights);
    return model_unmake(mr);
}

static const region_t *region_of(uint32_t key)
{
    const region_t *region = model_object_at(key & ~REMOTE_KEY);
    return NULL != region && region == region->self ? region : NULL;
}

static uint8_t *bytes_of(const struct ibv_sge *segment)
{
    const region_t *region = region_of(segment->lkey);
    return (uint8_t *) (uintptr_t) (segment->addr + (NULL == region ? 0 : region->shift));
}

bool model_may_access(const struct ibv_pd *pd, const buffers_t *buffers, unsigned rights)
{
    for (int i = 0; i < buffers->count; i++) {
        const struct ibv_sge *segment = &buffers->segments[i];
        const region_t *region = region_of(segment->lkey);
        if (NULL == region || pd != region->mr.pd || rights != (region->rights & rights)
            || segment->lkey != (0 != (rights & REMOTE_RIGHTS) ? region->mr.rkey : region->mr.lkey)
            || segment->length > region->mr.length
            || segment->addr - (uintptr_t) region->mr.addr > region->mr.length - segment->length) {
            return false;
        }
    }
    return true;
}

void model_note_access(const queue_pair_t *qp, const buffers_t *buffers, uint32_t operation)
{
    for (int i = 0; i < buffers->count; i++) {
        const region_t *region = region_of(buffers->segments[i].lkey);
        if (NULL != region && 0 != (region->rights & IBV_ACCESS_ON_DEMAND)) {
            uint32_t offered =
                IBV_QPT_RC == qp->ibqp.qp_type ? model.odp_operations : model.ud_odp_operations;
            REQUIRE(on_demand, 0 != (offered & operation));
            model.odp_bytes += buffers->segments[i].length;
        }
    }
}

uint64_t model_digest(const buffers_t *buffers)
{
    uint64_t digest = 0;
    for (int i = 0; i < buffers->count; i++) {
        const uint8_t *bytes = bytes_of(&buffers->segments[i]);
        size_t left = buffers->segments[i].length;
        for (uint64_t word; left >= sizeof(word); left -= sizeof(word), bytes += sizeof(word)) {
            memcpy(&word, bytes, sizeof(word));
            digest = digest * 33 + word;
        }
        while (0 != left--) {
            digest = digest * 33 + *bytes++;
        }
    }
    return digest;
}

buffers_t model_buffer(uint64_t address, uint32_t length, uint32_t key)
{
    return (buffers_t){0 != length, length, {{address, length, key}}};
}

static void list_from(size_t offset, const buffers_t *buffers, struct iovec *pieces)
{
    for (int i = 0; i < buffers->count; i++) {
        const struct ibv_sge *segment = &buffers->segments[i];
        size_t skipped = RDMUD_MIN(offset, segment->length);
        pieces[i] = (struct iovec){bytes_of(segment) + skipped, segment->length - skipped};
        offset -= skipped;
    }
}

/* Copies within this process by way of a file, so that a bad address gives EFAULT. This serves
 * under qemu-user, which lacks process_vm_readv. */
static ssize_t copy_through_file(const struct iovec *to, int to_count, const struct iovec *from,
                                 int from_count)
{
    int file = memfd_create("model", MFD_CLOEXEC);
    ssize_t copied = writev(file, from, from_count) < 0 ? -1 : preadv(file, to, to_count, 0);
    close(file);
    return copied;
}

bool model_copy(const buffers_t *ours, const process_t *other, const buffers_t *theirs,
                size_t their_offset, bool is_read)
{
    struct iovec local[MOST_SEGMENTS];
    struct iovec remote[MOST_SEGMENTS];
    list_from(0, ours, local);
    list_from(their_offset, theirs, remote);
    ssize_t copied = (is_read ? process_vm_readv : process_vm_writev)(
        other->pid, local, (size_t) ours->count, remote, (size_t) theirs->count, 0);
    if (copied < 0 && ENOSYS == errno && getpid() == other->pid) {
        copied = is_read ? copy_through_file(local, ours->count, remote, theirs->count)
                         : copy_through_file(remote, theirs->count, local, ours->count);
    }
    if (copied < 0 && ESRCH == errno) {
        return false;
    }
    if (copied < 0 && EFAULT != errno) {
        perror("the model of verbs needs process_vm_readv and process_vm_writev");
        abort();
    }
    REQUIRE(unmapped, (uint64_t) copied == ours->length);
    return true;
}
