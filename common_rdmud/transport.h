/* The one engine of this process, with its ports: opening, starting, adding peers and closing. */
#ifndef RDMUD_TRANSPORT_H
#define RDMUD_TRANSPORT_H

#include "common_rdmud/compat.h"
#include "common_rdmud/lock.h"
#include "common_rdmud/ports.h"
#include "common_rdmud/report.h"
#include "link/shm.h"

#include <pthread.h>
#include <time.h>

typedef enum rdmud_role {
    RDMUD_ROLE_BTL,
    RDMUD_ROLE_MTL,
    RDMUD_ROLE_COUNT,
} rdmud_role_t;

/* Messages with lower tags are the BTL's. */
enum {
    RDMUD_FIRST_MTL_TAG = 256
};

/* A component above. It is called from rdmud_progress with no lock held, by one thread at a
 * time, and may call anything here, rdmud_progress included. */
typedef struct rdmud_client {
    void (*on_message)(const rdmud_event_t *event);
    void (*on_sent)(rdmud_send_t *send);
} rdmud_client_t;

typedef struct rdmud_transport {
    rdmud_lock_t lock;      /* guards the engine, the links and the plain fields below */
    rdmud_engine_t *engine; /* NULL until the first peer is added */
    rdmud_client_t clients[RDMUD_ROLE_COUNT];

    _Atomic rdmud_time_t polled_at; /* by the program, not by the helper */
    atomic_bool is_quiet;           /* nothing is pending, and the helper watches the links */
    atomic_uint skipped_polls;
    rdmud_time_t busy_at; /* when there was last something to do */
    bool helper_is_dormant;

    unsigned delivery_depth;
    pthread_t deliverer;

    bool asked; /* the user named rdmud or set `link` */
    uint32_t key;
    rdmud_open_ports_t open;
    bool has_shm;
    rdmud_shm_t shm; /* opened and published here, but used by the MTL alone */
    rdmud_tally_t tally;
} rdmud_transport_t;

extern rdmud_transport_t rdmud_transport;

/* Reads the parameters, opens the ports and publishes them, as far as the other component has not.
 * Returns false if rdmud has nothing to offer. `named`: the user listed rdmud among the components
 * to use. */
bool rdmud_transport_open(rdmud_role_t role, const rdmud_client_t *client, bool named);

/* Starts the engine, unless it runs, so that peers are heard. */
void rdmud_transport_start(void);

/* The peer for a process, or NULL if it cannot be reached. Starts the engine. */
rdmud_peer_t *rdmud_transport_connect(const opal_proc_t *proc);

/* Lets what was sent arrive, without calling a client, then frees everything. Only while the
 * engine has not started can one component close and leave the other its ports. */
void rdmud_transport_close(rdmud_role_t role);

/* Tells the user of RDMUD_EVENT_SILENT, or of RDMUD_EVENT_UNREACHABLE, which ends the job. */
void rdmud_transport_explain(const rdmud_event_t *event);

/* Ends the job because of an operation with this peer that was denied or abandoned. */
void rdmud_transport_explain_rma(const rdmud_peer_t *peer, const struct rdmud_rma *rma);

static inline const rdmud_client_t *rdmud_client_for(uint16_t tag)
{
    return &rdmud_transport.clients[tag < RDMUD_FIRST_MTL_TAG ? RDMUD_ROLE_BTL : RDMUD_ROLE_MTL];
}

static inline rdmud_time_t rdmud_now(void)
{
    struct timespec now;
    (void) clock_gettime(CLOCK_MONOTONIC, &now);
    return (rdmud_time_t) now.tv_sec * RDMUD_SECOND + (rdmud_time_t) now.tv_nsec;
}

#endif
