/* The inside of the model. model_verbs.c has its objects, model_queues.c its queues and UD, and
 * model_rc.c its connections and regions. */
#ifndef RDMUD_TESTS_LINK_MODEL_PARTS_H
#define RDMUD_TESTS_LINK_MODEL_PARTS_H

#include "tests/link/model_verbs.h"
#include "tests/link/support.h"

#include <errno.h>

enum {
    RING = 1024, /* more than any queue of the model holds */
    MOST_PAIRS = 16,
    MOST_INLINE = 1024,
};

typedef struct completion {
    struct ibv_wc wc;
    struct queue_pair *frees; /* polling it frees that pair's send queue, up to `freed` */
    unsigned freed;
} completion_t;

typedef struct completion_queue {
    struct ibv_cq cq;
    unsigned added;
    unsigned polled;
    completion_t entries[RING];
} completion_queue_t;

typedef struct send {
    struct ibv_send_wr request;
    struct ibv_sge segment;
    uint8_t inlined[MOST_INLINE];
} send_t;

typedef struct receive_queue {
    struct ibv_srq srq;
    unsigned depth;
    unsigned posted;
    unsigned done;
    uint64_t ids[RING];
    struct ibv_sge segments[RING];
} receive_queue_t;

typedef struct queue_pair {
    struct ibv_qp qp;
    struct ibv_qp_cap cap;
    uint32_t qkey;
    struct ibv_qp_attr connection; /* as last given */
    unsigned sends_posted;
    unsigned sends_done;
    unsigned sends_freed;
    send_t sends[RING];
    receive_queue_t receives;
} queue_pair_t;

typedef struct handle {
    struct ibv_ah ah;
    struct ibv_ah_attr path;
    int sends_waiting;
} handle_t;

extern queue_pair_t *model_pairs[MOST_PAIRS]; /* by number */
extern const union ibv_gid model_gid;

void *model_make(size_t size);
int model_unmake(void *object);
void *model_refuse(int error);

void model_set_operations(struct ibv_context_ops *ops);
void model_complete(struct ibv_cq *cq, completion_t completion);
bool model_reaches_port(const struct ibv_ah_attr *path);
void model_discard_requests(queue_pair_t *pair);
void model_forget_completions(const queue_pair_t *pair);

/* True if some region has that key, those bytes and those rights. */
bool model_may_access(uint32_t key, uint64_t address, uint32_t length, unsigned rights);
void model_forget_regions(void);

/* True if the request needs a receive, and the other end has none. */
bool model_rc_must_wait(const queue_pair_t *pair, const send_t *send);
enum ibv_wc_status model_rc_execute(queue_pair_t *pair, const send_t *send);
void model_rc_fail(queue_pair_t *pair);
int model_rc_modify(queue_pair_t *pair, const struct ibv_qp_attr *attributes, int mask);

#endif
