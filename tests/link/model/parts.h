/* The inside of the model. Objects lie in one mapping, which sharing processes have at one address,
 * under one lock. A request is carried out by the process that posted it, which reaches into the
 * other's queues and memory as an adapter would.
 *
 *   fabric.c  the mapping, the lock and lifetimes    queues.c  posting and polling
 *   verbs.c   the device and its ports               ud.c      paths and datagrams
 *   events.c  CQs, channels and events               rc.c      connections
 *   qps.c     QPs and SRQs                           memory.c  regions
 *   extended.c  thread domains and ibv_wr_send     srd.c     EFA's SRD
 *
 * As in a provider, `qp` is the model's own record of a QP, and `ibqp` is the verbs object. */
#ifndef RDMUD_TESTS_LINK_MODEL_PARTS_H
#define RDMUD_TESTS_LINK_MODEL_PARTS_H

#include "link/link.h"
#include "tests/link/model/verbs.h"

#include <errno.h>
#include <string.h>
#include <sys/types.h>

enum {
    ACTIVE_PORT = 2,
    MOST_QPS = 4096,
    MOST_INLINE = 1024,
    MOST_SEGMENTS = 4,
    MOST_EVENTS = 1024,
    RNR_FOR_EVER = 7,
};

#define REQUIRE(rule, condition) \
    ((condition) ? (void) 0 : model_rule_broken(RULE_##rule, #condition))

/* Holds the lock to the end of the block. */
#define EXCLUSIVE __attribute__((cleanup(model_unlock))) const bool is_locked = model_lock()

typedef struct process {
    pid_t pid;
    int host;
    int async_pipe; /* the end that is written; -1 while no context is open */
    unsigned events_raised;
    unsigned events_read;
    struct ibv_async_event events[MOST_EVENTS];
    struct queue_pair *qps;
    int handles[UINT8_MAX + 1]; /* how many it has, by the last byte of their GID */
} process_t;

static inline int *model_handles_for(process_t *process, const union ibv_gid *gid)
{
    return &process->handles[gid->raw[sizeof(*gid) - 1]];
}

/* A protection domain, or a parent domain that stands for one. */
typedef struct domain {
    struct ibv_pd pd;
    struct ibv_pd *protection;
    bool has_thread_domain;
} domain_t;

static inline bool model_is_unlocked(const struct ibv_pd *pd)
{
    return ((const domain_t *) pd)->has_thread_domain;
}

typedef struct buffers {
    int count;
    uint64_t length;
    struct ibv_sge segments[MOST_SEGMENTS];
} buffers_t;

typedef struct completion {
    struct ibv_wc wc;
    struct queue_pair
        *frees; /* polling it frees that QP's send queue, up to `freed`; on SRD, that place */
    unsigned freed;
} completion_t;

typedef struct completion_queue {
    struct ibv_cq cq;
    const process_t *owner;
    unsigned slots; /* of the queues that complete into it */
    bool is_armed;
    bool is_unlocked;
    unsigned unacknowledged;
    _Atomic unsigned added;
    _Atomic unsigned polled;
    completion_t entries[];
} completion_queue_t;

typedef struct send {
    struct ibv_send_wr request;
    buffers_t buffers;
    uint64_t digest; /* of the first SGE of a SEND or a write */
    enum ibv_wc_status status;
    const process_t *source; /* of a read that is granted and has yet to fetch its bytes */
    /* These three are for SRD. */
    enum {
        PLACE_FREE,
        PLACE_POSTED,
        PLACE_DONE
    } place;
    unsigned rnr_retries;
    buffers_t remote;
    uint8_t inlined[MOST_INLINE];
} send_t;

typedef struct receive {
    uint64_t id;
    buffers_t buffers;
} receive_t;

typedef struct receive_queue {
    struct ibv_srq srq;
    unsigned depth;
    unsigned max_segments;
    unsigned posted;
    unsigned done;
    receive_t entries[];
} receive_queue_t;

typedef struct queue_pair {
    union {
        struct ibv_qp ibqp;
        struct ibv_qp_ex extended;
    };
    process_t *owner;
    struct queue_pair *next; /* of the owner's */
    struct ibv_qp_cap cap;
    bool signals_all;
    struct ibv_qp_attr attributes; /* as last given */
    receive_queue_t *receives;     /* its own, or the SRQ */
    bool has_received;
    int looks_until_flushed; /* for events; until then it has `held_receive` */
    uint64_t held_receive;
    unsigned unacknowledged;
    int64_t gives_up_at; /* in microseconds, while the other endpoint does not answer */
    unsigned sends_posted;
    unsigned sends_done;
    unsigned sends_freed;
    unsigned last_signalled; /* sends_posted, just after that one */
    send_t sends[];
} queue_pair_t;

static inline send_t *model_send_at(queue_pair_t *qp, unsigned number)
{
    return &qp->sends[number % qp->cap.max_send_wr];
}

static inline bool model_is_srd(const queue_pair_t *qp)
{
    return IBV_QPT_DRIVER == qp->ibqp.qp_type;
}

static inline void model_before(model_slow_call_t call)
{
    if (NULL != model.before) {
        model.before(call);
    }
}

/* In fabric.c. */
extern process_t *model_process;
extern queue_pair_t **model_qps;     /* of all processes, by number less `qp_numbers` */
extern void (*model_doorbell)(void); /* NULL unless shared */
bool model_lock(void);
void model_unlock(const bool *is_locked);
void model_reset_fabric(void);
void *model_allocate(size_t size);             /* zeroed, and never handed out again */
void *model_make(size_t size);                 /* an object, which is counted until model_unmake */
void model_depend(void *object, void *parent); /* which may be NULL */
int model_users(const void *object);
int model_unmake(void *object);
void *model_alive(void *object); /* returns it */
uint32_t model_number_of(const void *object);
void *model_object_at(uint32_t number); /* NULL unless it is alive */
void *model_refuse(int error);
bool model_chance(int per_thousand);

/* In verbs.c. */
uint16_t model_lid_of(int host);
bool model_has_port(unsigned port);
union ibv_gid model_gid_of(int host, unsigned port);
uint32_t model_mtu(void);

/* In events.c. */
void model_complete(struct ibv_cq *cq, completion_t completion);
void model_raise_for(queue_pair_t *qp, enum ibv_event_type type);
void model_forget_events(const queue_pair_t *qp);

/* Returns how many completions of receives it erased. */
int model_forget_completions(const queue_pair_t *qp, struct ibv_cq *cq);

/* In extended.c. */
void model_set_extended_operations(struct verbs_context *verbs);

/* In qps.c. */
struct ibv_qp *model_create_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *request);
queue_pair_t *model_qp_numbered(uint32_t number); /* or NULL */
void model_fail(queue_pair_t *qp);
void model_continue_flushes(void);

/* In queues.c. */
void model_set_operations(struct ibv_context_ops *ops);
int model_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *request, struct ibv_send_wr **refused);
send_t *model_add_send(queue_pair_t *qp, const struct ibv_send_wr *request);
receive_t *model_next_receive(const queue_pair_t *qp);           /* or NULL */
void model_complete_receive(queue_pair_t *qp, struct ibv_wc wc); /* and so uses it up */

/* In ud.c. */
void model_check_path(const struct ibv_ah_attr *path);
bool model_reaches(const queue_pair_t *source, const struct ibv_ah_attr *path,
                   const queue_pair_t *target);
const struct ibv_ah_attr *model_path_of(const struct ibv_ah *ah);
void model_deliver_datagram(const queue_pair_t *source, const send_t *send, queue_pair_t *target);
enum ibv_wc_status model_ud_execute(queue_pair_t *qp, const send_t *send);

/* In srd.c. */
send_t *model_srd_take_place(queue_pair_t *qp); /* of which one must be free */
bool model_srd_must_wait(const queue_pair_t *qp, send_t *send);
enum ibv_wc_status model_srd_execute(const queue_pair_t *qp, const send_t *send);

/* In rc.c. */
bool model_rc_must_wait(queue_pair_t *qp, const send_t *send);
enum ibv_wc_status model_rc_execute(queue_pair_t *qp, send_t *send);
void model_rc_fetch(send_t *read);

/* In memory.c. `operation` is an IBV_ODP_SUPPORT_ bit. */
bool model_may_access(const struct ibv_pd *pd, const buffers_t *buffers, unsigned rights);
void model_note_access(const queue_pair_t *qp, const buffers_t *buffers, uint32_t operation);
uint64_t model_digest(const buffers_t *buffers);
buffers_t model_buffer(uint64_t address, uint32_t length, uint32_t key);

/* Copies all of `ours` to or from another process, or this one. False if that process has gone. */
bool model_copy(const buffers_t *ours, const process_t *other, const buffers_t *theirs,
                size_t their_offset, bool is_read);

#endif
