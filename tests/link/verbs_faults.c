/* Makes libibverbs fail on purpose in a real job. For tests only:
 *
 *   mpirun -x LD_PRELOAD=BUILD/tests/link/.libs/verbs_faults.so -x RDMUD_FAULT_BREAK_AFTER=100 ...
 *
 *   RDMUD_FAULT_BREAK_AFTER=N  puts an RC queue pair into the error state just after a post to it,
 *                              which is the Nth that the process has made to any RC queue pair
 *   RDMUD_FAULT_BREAKS=K       does so K times, N posts apart; 0: without end. The default is 1
 *   RDMUD_FAULT_BREAK_ON=rdma  counts only posts that read or write more than one byte
 *   RDMUD_FAULT_QP_AFTER=N     lets N RC queue pairs be created, and refuses all later ones
 *   RDMUD_FAULT_PIN_AFTER=N    lets user memory be registered N times, and refuses from then on
 *   RDMUD_FAULT_MEMLOCK=BYTES  lowers the soft and the hard limit on pinned memory
 *   RDMUD_FAULT_HOLD=N         holds the first creation of an address handle, and the first
 *                              creation, move to RTR and destruction of an RC queue pair, until
 *                              the process has polled N times. A caller that has the engine's
 *                              lock thus hangs
 *   RDMUD_FAULT_RANK=R         confines all this to one rank
 *
 * The first fault of each kind prints "verbs_faults: rank=R injected=break" (or qp, pin,
 * memlock, held-ah, held-qp, held-rtr or held-destroy) on stderr, so that a test can tell that it
 * happened. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#undef ibv_reg_mr
#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&name)) real_function(#name))

enum {
    NEVER = -1,
    MOST_CONTEXTS = 16,
};

typedef struct fault {
    const char *name;
    long after;
    atomic_long chances;
    atomic_long injected;
} fault_t;

typedef int post_send_t(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static fault_t breaking = {.name = "break"};
static fault_t creating = {.name = "qp"};
static fault_t pinning = {.name = "pin"};
static long polls_to_hold;
static atomic_long polls;
static int (*original_poll)(struct ibv_cq *, int, struct ibv_wc *); /* there is one provider */
static int (*original_complete)(struct ibv_qp_ex *);
static struct ibv_qp *(*original_create)(struct ibv_context *, struct ibv_qp_init_attr_ex *);
static long most_breaks;
static bool breaks_on_rdma;
static long rank;

/* Posting is no symbol but a pointer in the context, which is replaced. */
static struct {
    const struct ibv_context *context;
    post_send_t *post_send;
} originals[MOST_CONTEXTS];

/* A link keeps its own buffers from children just before it registers them. */
static _Thread_local const void *link_buffer;

static long number_from(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    return NULL == text ? otherwise : strtol(text, NULL, 0);
}

static void note(fault_t *fault)
{
    if (0 == fault->injected++) {
        fprintf(stderr, "verbs_faults: rank=%ld injected=%s\n", rank, fault->name);
    }
}

__attribute__((constructor)) static void read_settings(void)
{
    const char *kind = getenv("RDMUD_FAULT_BREAK_ON");
    rank = number_from("OMPI_COMM_WORLD_RANK", 0);
    bool applies = rank == number_from("RDMUD_FAULT_RANK", rank);
    breaking.after = applies ? number_from("RDMUD_FAULT_BREAK_AFTER", NEVER) : NEVER;
    creating.after = applies ? number_from("RDMUD_FAULT_QP_AFTER", NEVER) : NEVER;
    pinning.after = applies ? number_from("RDMUD_FAULT_PIN_AFTER", NEVER) : NEVER;
    polls_to_hold = applies ? number_from("RDMUD_FAULT_HOLD", 0) : 0;
    most_breaks = number_from("RDMUD_FAULT_BREAKS", 1);
    breaks_on_rdma = NULL != kind && 0 == strcmp("rdma", kind);
    long bytes = applies ? number_from("RDMUD_FAULT_MEMLOCK", NEVER) : NEVER;
    if (NEVER != bytes
        && 0 == setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){(rlim_t) bytes, (rlim_t) bytes})) {
        note(&(fault_t){.name = "memlock"});
    }
}

/* A component may have loaded the library where RTLD_NEXT does not look. The strict device, if it
 * is preloaded after this, stands in for it. */
static void *real_function(const char *name)
{
    bool is_strict = NULL != getenv("RDMUD_STRICT_PROFILE");
    void *library = is_strict ? RTLD_NEXT : dlopen("libibverbs.so.1", RTLD_LAZY);
    void *function = NULL == library ? NULL : dlsym(library, name);
    if (NULL == function) {
        fprintf(stderr, "verbs_faults: cannot find %s\n", name);
        abort();
    }
    return function;
}

static bool refuses(fault_t *fault)
{
    if (NEVER == fault->after || fault->chances < fault->after) {
        return false;
    }
    note(fault);
    errno = ENOMEM;
    return true;
}

static int place_of(const struct ibv_context *context)
{
    for (int i = 0; i < MOST_CONTEXTS; i++) {
        if (NULL == originals[i].context || context == originals[i].context) {
            return i;
        }
    }
    abort();
}

static bool is_transfer(const struct ibv_send_wr *request)
{
    return (IBV_WR_RDMA_READ == request->opcode || IBV_WR_RDMA_WRITE == request->opcode)
           && request->sg_list->length > 1;
}

static void count_post(struct ibv_qp *qp, bool is_rdma)
{
    if (IBV_QPT_RC == qp->qp_type && (!breaks_on_rdma || is_rdma)
        && 0 == ++breaking.chances % breaking.after
        && (0 == most_breaks || breaking.injected < most_breaks)) {
        struct ibv_qp_attr failed = {.qp_state = IBV_QPS_ERR};
        if (0 == REAL(ibv_modify_qp)(qp, &failed, IBV_QP_STATE)) {
            note(&breaking);
        }
        /* Soft-iWARP does so by itself, but only if it loses a race with the other end. */
        if (IBV_TRANSPORT_IWARP == qp->context->device->transport_type) {
            raise(SIGPIPE);
        }
    }
}

static int post_then_break(struct ibv_qp *qp, struct ibv_send_wr *chain,
                           struct ibv_send_wr **refused)
{
    int error = originals[place_of(qp->context)].post_send(qp, chain, refused);
    count_post(qp, is_transfer(chain));
    return error;
}

static int complete_then_break(struct ibv_qp_ex *qp)
{
    int error = original_complete(qp);
    count_post(&qp->qp_base, false);
    return error;
}

static int count_poll(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    polls++;
    return original_poll(cq, most, completions);
}

static void hold_first(fault_t *fault)
{
    if (0 != polls_to_hold && 0 == fault->chances++) {
        for (long enough = polls + polls_to_hold; polls < enough;) {
            usleep(1000);
        }
        note(fault);
    }
}

/* Returns false if the RC queue pair that is about to be created is refused. */
static bool admit_connection(struct ibv_context *context)
{
    static fault_t fault = {.name = "held-qp"};
    hold_first(&fault);
    if (breaking.after > 0 && post_then_break != context->ops.post_send) {
        int place = place_of(context);
        originals[place].context = context;
        originals[place].post_send = context->ops.post_send;
        context->ops.post_send = post_then_break;
    }
    return !refuses(&creating);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *request)
{
    if (IBV_QPT_RC != request->qp_type) {
        return original_create(context, request);
    }
    struct ibv_qp *qp = admit_connection(context) ? original_create(context, request) : NULL;
    creating.chances += NULL != qp;
    struct ibv_qp_ex *extended = NULL == qp ? NULL : REAL(ibv_qp_to_qp_ex)(qp);
    if (NULL != extended && breaking.after > 0) {
        original_complete = extended->wr_complete;
        extended->wr_complete = complete_then_break;
    }
    return qp;
}

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct verbs_context *extended = verbs_get_ctx_op(context, create_qp_ex);
    if (NULL != extended && create_qp_ex != extended->create_qp_ex) {
        original_create = extended->create_qp_ex;
        extended->create_qp_ex = create_qp_ex;
    }
    if (0 != polls_to_hold && NULL == original_poll) {
        original_poll = context->ops.poll_cq;
        context->ops.poll_cq = count_poll;
    }
    return REAL(ibv_alloc_pd)(context);
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
    static fault_t fault = {.name = "held-ah"};
    hold_first(&fault);
    return REAL(ibv_create_ah)(pd, path);
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    static fault_t fault = {.name = "held-rtr"};
    if (IBV_QPT_RC == qp->qp_type && IBV_QPS_RTR == attributes->qp_state) {
        hold_first(&fault);
    }
    return REAL(ibv_modify_qp)(qp, attributes, mask);
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
    static fault_t fault = {.name = "held-destroy"};
    if (IBV_QPT_RC == qp->qp_type) {
        hold_first(&fault);
    }
    return REAL(ibv_destroy_qp)(qp);
}

EXPORTED struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *request)
{
    if (IBV_QPT_RC != request->qp_type) {
        return REAL(ibv_create_qp)(pd, request);
    }
    struct ibv_qp *qp = admit_connection(pd->context) ? REAL(ibv_create_qp)(pd, request) : NULL;
    creating.chances += NULL != qp;
    return qp;
}

/* Must go on through the C library, where Open MPI watches for pages being discarded. */
EXPORTED int madvise(void *memory, size_t bytes, int advice)
{
    if (MADV_DONTFORK == advice) {
        link_buffer = memory;
    }
    return ((__typeof__(&madvise)) dlsym(RTLD_NEXT, "madvise"))(memory, bytes, advice);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *memory, size_t bytes,
                                         uint64_t iova, unsigned access)
{
    bool is_users = memory != link_buffer;
    if (is_users && refuses(&pinning)) {
        return NULL;
    }
    pinning.chances += is_users;
    struct ibv_mr *region = REAL(ibv_reg_mr_iova2)(pd, memory, bytes, iova, access);
    link_buffer = NULL;
    return region;
}

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *memory, size_t bytes, int access)
{
    return ibv_reg_mr_iova2(pd, memory, bytes, (uintptr_t) memory, (unsigned) access);
}
