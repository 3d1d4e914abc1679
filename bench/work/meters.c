#undef _FORTIFY_SOURCE /* It would define memcpy. */
#include "bench/work/meters.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <string.h>

#include "bench/micro/support.h"

enum {
    MAX_QPS = 64
};

static atomic_long meters[METER_COUNT];

long read_meter(meter_t meter)
{
    return meters[meter];
}

/* The one way to glibc's copying that is not replaced below. The label hides it from the compiler,
 * which would turn the call back into one of memmove. */
void *move_bytes(void *to, const void *from, size_t length, size_t room) __asm__("__memmove_chk");
void *__memcpy_chk(void *to, const void *from, size_t length, size_t room);

/* Headers lie only at the ends of what is copied, so all that lies between counts. */
void *__memcpy_chk(void *to, const void *from, size_t length, size_t room)
{
    static const unsigned char run[] = {PAYLOAD_BYTE, PAYLOAD_BYTE, PAYLOAD_BYTE, PAYLOAD_BYTE};
    const char *first = memmem(from, length, run, sizeof run);
    if (NULL != first) {
        meters[COPIED_BYTES] += (const char *) memrchr(from, PAYLOAD_BYTE, length) + 1 - first;
    }
    return move_bytes(to, from, length, room);
}

static void *(*volatile const copy)(void *, const void *, size_t, size_t) = __memcpy_chk;

void *memcpy(void *restrict to, const void *restrict from, size_t length)
{
    return copy(to, from, length, length);
}

void *memmove(void *to, const void *from, size_t length)
{
    return copy(to, from, length, length);
}

void *mempcpy(void *restrict to, const void *restrict from, size_t length)
{
    return (char *) copy(to, from, length, length) + length;
}

/* A plugin has loaded the library, so RTLD_NEXT would not find it. It may be UCX's own copy. */
static void *find_in_verbs(const char *name)
{
    void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = NULL == library ? NULL : dlsym(library, name);
    if (NULL == function) {
        fail("cannot find %s", name);
    }
    return function;
}

#define REAL(name) ((__typeof__(&name)) find_in_verbs(#name))

static __typeof__(&ibv_post_send) provider_post_send;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **refused)
{
    int error = provider_post_send(qp, chain, refused);
    meters[DOORBELLS]++;
    for (; NULL != chain && (0 == error || *refused != chain); chain = chain->next) {
        meters[WORK_REQUESTS]++;
        meters[READS] += IBV_WR_RDMA_READ == chain->opcode;
    }
    return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (NULL != context) {
        if (NULL != provider_post_send && provider_post_send != context->ops.post_send) {
            fail("the devices have different providers");
        }
        provider_post_send = context->ops.post_send;
        context->ops.post_send = post_send;
    }
    return context;
}

/* A provider may give each extended QP other functions. */
static struct {
    const struct ibv_qp_ex *qp;
    struct ibv_qp_ex provider;
} extended[MAX_QPS];
static atomic_int extended_count;

static const struct ibv_qp_ex *count_call(const struct ibv_qp_ex *qp, meter_t meter)
{
    int index = extended_count - 1;
    while (qp != extended[index].qp) {
        index--;
    }
    meters[meter]++;
    return &extended[index].provider;
}

static void wr_send(struct ibv_qp_ex *qp)
{
    count_call(qp, WORK_REQUESTS)->wr_send(qp);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
    count_call(qp, WORK_REQUESTS)->wr_send_imm(qp, immediate);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    count_call(qp, WORK_REQUESTS)->wr_rdma_write(qp, key, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t key, uint64_t address,
                              __be32 immediate)
{
    count_call(qp, WORK_REQUESTS)->wr_rdma_write_imm(qp, key, address, immediate);
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    meters[READS]++;
    count_call(qp, WORK_REQUESTS)->wr_rdma_read(qp, key, address);
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    return count_call(qp, DOORBELLS)->wr_complete(qp);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *plain)
{
    struct ibv_qp_ex *qp = REAL(ibv_qp_to_qp_ex)(plain);
    if (NULL == qp || wr_complete == qp->wr_complete) {
        return qp;
    }
    int index = extended_count++;
    if (index >= MAX_QPS) {
        fail("more than %d extended QPs", MAX_QPS);
    }
    extended[index].provider = *qp;
    extended[index].qp = qp;
    qp->wr_send = wr_send;
    qp->wr_send_imm = wr_send_imm;
    qp->wr_rdma_write = wr_rdma_write;
    qp->wr_rdma_write_imm = wr_rdma_write_imm;
    qp->wr_rdma_read = wr_rdma_read;
    qp->wr_complete = wr_complete;
    return qp;
}
