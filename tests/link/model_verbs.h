/* A model of verbs hardware that stands in for libibverbs, for the rules that Soft-RoCE does not
 * enforce. Its queues free a place only when a completion is polled, it reads a send's buffer as
 * late as it may, and it fails the test on a CQ overrun or a handle destroyed too soon.
 * There is one device, "model0"; its port 1 is down and its port 2 is as `model` says. */
#ifndef RDMUD_TESTS_LINK_MODEL_VERBS_H
#define RDMUD_TESTS_LINK_MODEL_VERBS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

typedef struct model {
    /* What the device is. */
    enum ibv_transport_type transport;
    struct ibv_port_attr port;
    uint32_t max_inline;
    int max_requests;
    int max_completions;
    bool signal_every_send; /* and complete them in reverse order */
    size_t pinnable_bytes;  /* per registration */

    /* Faults to come. */
    int open_error;
    int handle_failures; /* this many ibv_create_ah calls time out */
    int send_failures;   /* this many sends complete in error, */
    enum ibv_qp_state state_after_failure;
    bool modify_fails;
    bool stalled; /* sends stay in their queues */

    /* What it has seen. */
    int live_objects;
    int handles_made;
    int send_completions;
    int receive_posts;
    uint16_t pkey_index;
    struct ibv_ah_attr last_path;
} model_t;

extern model_t model;

/* Makes it an InfiniBand adapter with nothing wrong. Its full P_Key is in slot 1. */
void model_reset(void);

#endif
