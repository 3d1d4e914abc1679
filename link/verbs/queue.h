/* Creating CQs and QPs, and sleeping on a CQ. The UD and RC links both use this. */
#ifndef RDMUD_VERBS_QUEUE_H
#define RDMUD_VERBS_QUEUE_H

#include "link/verbs/device.h"

enum {
    RDMUD_BUFFER_ALIGNMENT = 64,
    RDMUD_BEST_CHAIN = 32, /* longer chains save little, and delay the first packet */
    RDMUD_LEAST_DEPTH = 4, /* shrinking stops here; the user may still ask for less */
    RDMUD_PSN_MASK = 0xffffff,
    RDMUD_LAST_QP_NUMBER = 0xffffff,
    RDMUD_SEND_ENTRY_BYTES = 512, /* roughly what one entry of a hardware queue pins */
    RDMUD_RECEIVE_ENTRY_BYTES = 16,
    RDMUD_COMPLETION_BYTES = 64,
};

/* A completion queue that a thread can sleep on. All zeros means that there is none. */
typedef struct rdmud_completions {
    struct ibv_cq *cq;
    struct ibv_comp_channel *channel; /* NULL if the device has no completion events */
    int descriptor;                   /* the channel's, or a timer if there is no channel */
} rdmud_completions_t;

/* Both return 0, or an errno value with nothing made. The second lets the provider leave out the
 * CQ's lock. Destroying a QP edits its CQ and its SRQ, so neither may lack a lock if its QPs are
 * destroyed on another thread, as connections are. */
int rdmud_completions_create(rdmud_completions_t *completions, const rdmud_device_t *device,
                             int entries);
int rdmud_completions_create_unlocked(rdmud_completions_t *completions,
                                      const rdmud_device_t *device, int entries);
void rdmud_completions_destroy(rdmud_completions_t *completions);

/* Clears the descriptor, and has the next completion make it readable.
 * Returns 0 or an errno value. */
int rdmud_completions_arm(const rdmud_completions_t *completions);

/* Creates a QP with as much of `wanted_inline` (or RDMUD_AUTO) as the device grants. The granted
 * size, capped at `mtu`, is left in `request->cap`. Returns NULL and sets errno on failure.
 * Unless `extended` is NULL, it gets the handle for ibv_wr_send, or NULL if the device has none. */
struct ibv_qp *rdmud_qp_create_ex(const rdmud_device_t *device, struct ibv_qp_init_attr *request,
                                  int wanted_inline, uint32_t mtu, struct ibv_qp_ex **extended);

/* Send n is signalled if n + 1 has none of the bits returned. Any `depth` sends in a row then
 * include a signalled one, so a full queue always has a completion coming. */
uint32_t rdmud_signal_mask(uint32_t depth);

static inline uint32_t rdmud_depth_clamped(int wanted, int limit)
{
    return (uint32_t) RDMUD_MAX(1, RDMUD_MIN(wanted, limit));
}

static inline uint32_t rdmud_depth_halved(uint32_t depth)
{
    return RDMUD_MAX(depth / 2, RDMUD_MIN(depth, (uint32_t) RDMUD_LEAST_DEPTH));
}

static inline uint32_t rdmud_buffer_size(uint32_t bytes)
{
    return (bytes + RDMUD_BUFFER_ALIGNMENT - 1) / RDMUD_BUFFER_ALIGNMENT * RDMUD_BUFFER_ALIGNMENT;
}

#endif
