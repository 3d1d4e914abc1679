/* A model of verbs hardware that stands in for libibverbs, for the rules that Soft-RoCE does not
 * enforce; rules.h lists them. Its queues free a place only when a completion is polled, and
 * it reads a send's buffer as late as it may. A send's SGEs after the first are taken to be the
 * user's memory, which may change or lose its key while the send is queued. Unit tests have it to
 * themselves, and the ranks of a job share it through tests/strict/device.c. There is one device,
 * "model0"; its port 1 is down and its port 2 is as `model` says. */
#ifndef RDMUD_TESTS_LINK_MODEL_VERBS_H
#define RDMUD_TESTS_LINK_MODEL_VERBS_H

#include "tests/link/model/rules.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

/* clang-format off */
#define MODEL_COUNTS(X) \
    X(datagrams) X(lost) X(reordered) X(doubled) X(inlined) X(rc_sends) X(read_bytes) \
    X(written_bytes) X(gathered_bytes) X(stale_gathers) X(odp_bytes) X(late_flushes) X(wake_ups) \
    X(unlocked_qps) X(unlocked_cqs) X(extended_posts) X(registrations) X(not_ready) \
    X(unknown_peers)
/* clang-format on */

#define MODEL_AMAZON 0x1d0f /* a `vendor_id` */

/* What can take long on hardware. Only RC queue pairs count. */
typedef enum model_slow_call {
    MODEL_CREATE_AH,
    MODEL_CREATE_QP,
    MODEL_REGISTER,
    MODEL_CONNECT_QP,
    MODEL_FAIL_QP,
    MODEL_DESTROY_QP,
    MODEL_DEREGISTER,
    MODEL_SLOW_CALLS,
} model_slow_call_t;

typedef struct model {
    /* What the device is. */
    enum ibv_transport_type transport;
    struct ibv_port_attr port;
    union ibv_gid gid; /* of the first host; this and the LID count up from there */
    uint32_t vendor_id;
    uint32_t max_inline;
    int max_segments;
    int max_requests;
    int max_completions;
    int max_srq_requests; /* 0: it has no SRQ */
    int max_reads;
    int comp_vectors;
    const char *sysfs;       /* the device's folder */
    uint32_t odp_operations; /* on RC */
    uint32_t ud_odp_operations;
    bool has_both_ports; /* port 1 is like port 2, but for its GID; only without LIDs */
    bool has_thread_domains;
    bool has_extended_qps;
    bool has_channels;       /* for completion events */
    bool flushes_late;       /* a connection that fails keeps a receive of the SRQ for a while */
    bool omits_last_receive; /* it never raises IBV_EVENT_QP_LAST_WQE_REACHED */
    bool erases_completions; /* of a queue pair that is destroyed */
    bool signal_every_send;  /* and complete them in reverse order */
    bool hides_source;       /* of a datagram: there is no GRH, and no LID */
    bool garbles_source;     /* as bnxt_re does the top byte of its queue pair number */
    uint32_t qp_numbers;     /* is added to each */
    size_t pinnable_bytes;   /* per registration */
    size_t memlock;          /* for all of them */
    int gid_index;           /* where the port's one GID is; -1: nowhere */
    uint16_t pkeys[4];
    bool copies_on_fork; /* pinned pages, as newer kernels do */
    struct {
        bool is_present;
        bool reads;
        bool writes;
        bool has_rnr_retry;
        uint32_t max_rdma_size;
    } srd;

    /* Faults to come. */
    int loss;           /* datagrams in a thousand */
    int reordering;     /* likewise */
    int doubling;       /* likewise */
    uint32_t silent_qp; /* SRD requests to this QP stay in their queues */
    int open_error;
    unsigned ah_failure_microseconds;
    int ah_failures;   /* this many ibv_create_ah calls time out */
    int send_failures; /* this many sends complete in error, */
    enum ibv_qp_state state_after_failure;
    int rc_error; /* from creating an RC queue pair */
    int srq_error;
    bool refuses_parent_domains;
    bool refuses_further_vectors;
    bool refuses_relaxed_ordering;
    bool refuses_extended; /* CQs and QPs */
    int receive_failures;  /* this many RC receives complete in error */
    uint32_t immediate_noise;
    bool posts_fail;
    bool receive_posts_fail;
    bool modify_fails;
    bool srd_cannot_send; /* an SRD queue pair is refused the move to RTS */
    bool arming_fails;
    bool stalled;                           /* sends stay in their queues */
    void (*before)(model_slow_call_t call); /* may be NULL, and may block */
    /* Where the bytes of a GPU's address are, or NULL. The function may be NULL too. */
    void *(*pin_peer_memory)(const void *address);

    /* What it has seen. */
    int live_objects;
    int ahs_made;
    int ahs_destroyed;
    int port_queries;
    int pkey_queries;
    int unacknowledged_events;
    bool is_fork_safe;
    int send_completions;
    int receive_posts;
    int waits_for_receives;
    int writes_with_immediate;
    size_t pinned;
    unsigned last_rights;
    int last_comp_vector;
    enum ibv_mtu last_path_mtu;
    uint16_t pkey_index;
    struct ibv_ah_attr last_path;
#define MODEL_COUNT_FIELD(name) unsigned long name;
    MODEL_COUNTS(MODEL_COUNT_FIELD)
} model_t;

extern model_t model;

/* Makes it an InfiniBand adapter with nothing wrong. Its full P_Key is in slot 1. */
void model_reset(void);

/* Until the next reset, several threads may call it. */
void model_allow_threads(void);

/* Queues an asynchronous event, for whoever reads first. */
void model_raise(enum ibv_event_type type, int port);

/* Puts a queue pair into the error state with no completion, and raises the event. */
void model_fail_silently(uint32_t qp_number);

/* After model_reset, joins the other processes that name this file. They must have the same
 * `model`, and those of one host name share a port. `doorbell` is called whenever model_work has
 * something to do. Returns 0 or an errno value. */
int model_share(const char *path, void (*doorbell)(void));

/* Carries out posted requests, as polling does too. Returns true if some must be tried again. */
bool model_work(void);

/* Runs the action while no thread of any process is in the model. A process that is stopped at
 * another time may hold the model's lock, which would stop the others too. */
void model_run_alone(void (*action)(void));

/* Breaks a rule if an object is left, or an event unacknowledged. */
void model_check_nothing_is_left(void);

/* The model's user supplies this, which must not return. */
_Noreturn void model_rule_broken(model_rule_t rule, const char *condition);

/* In support.c. The device is addressed by GID alone, and has no connections. */
void model_be_like_efa(void);

/* For cmocka, in support.c: resets the model before a case, and fails one that leaves
 * anything behind. */
int model_set_up(void **state);
int model_tear_down(void **state);
#define MODEL_TEST(name) cmocka_unit_test_setup_teardown(name, model_set_up, model_tear_down)

#endif
