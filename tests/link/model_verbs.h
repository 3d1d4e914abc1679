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
    int max_srq_requests; /* 0: it has no SRQ */
    int max_reads;
    uint32_t odp_operations;
    bool erases_completions; /* of a queue pair that is destroyed */
    bool signal_every_send;  /* and complete them in reverse order */
    size_t pinnable_bytes;   /* per registration */
    size_t memlock;          /* for all of them */
    int gid_index;           /* where the port's one GID is; -1: nowhere */
    uint16_t pkeys[4];
    bool copies_on_fork; /* pinned pages, as newer kernels do */

    /* Faults to come. */
    int open_error;
    unsigned handle_failure_microseconds;
    int handle_failures; /* this many ibv_create_ah calls time out */
    int send_failures;   /* this many sends complete in error, */
    enum ibv_qp_state state_after_failure;
    int rc_error; /* from creating an RC queue pair */
    int srq_error;
    int receive_failures; /* this many RC receives complete in error */
    uint32_t immediate_noise;
    bool posts_fail;
    bool receive_posts_fail;
    bool modify_fails;
    bool stalled; /* sends stay in their queues */

    /* What it has seen. */
    int live_objects;
    int handles_made;
    int handles_destroyed;
    int port_queries;
    int unacknowledged_events;
    bool is_fork_safe;
    int send_completions;
    int receive_posts;
    int waits_for_receives;
    int writes_with_immediate;
    size_t pinned;
    unsigned last_rights;
    enum ibv_mtu last_path_mtu;
    uint16_t pkey_index;
    struct ibv_ah_attr last_path;
} model_t;

extern model_t model;

/* Makes it an InfiniBand adapter with nothing wrong. Its full P_Key is in slot 1. */
void model_reset(void);

/* Queues an asynchronous event, for whoever reads first. */
void model_raise(enum ibv_event_type type, int port);

/* Puts a queue pair into the error state with no completion, and raises the event. */
void model_fail_silently(uint32_t qp_number);

/* For cmocka: resets the model before a case, and fails one that leaves anything behind. */
int model_set_up(void **state);
int model_tear_down(void **state);
#define MODEL_TEST(name) cmocka_unit_test_setup_teardown(name, model_set_up, model_tear_down)

#endif
