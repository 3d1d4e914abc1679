/* The one engine of this process, with its ports: opening, starting, adding peers and closing. */
#ifndef RDMUD_TRANSPORT_H
#define RDMUD_TRANSPORT_H

#include "common_rdmud/compat.h"
#include "common_rdmud/lock.h"
#include "common_rdmud/ports.h"
#include "common_rdmud/report.h"

#include <pthread.h>
#include <time.h>

/* The component above. It is called from rdmud_progress with no lock held, by one thread at a
 * time, and may call anything here, rdmud_progress included. */
typedef struct rdmud_client {
    void (*on_message)(const rdmud_event_t *event);
    void (*on_sent)(rdmud_send_t *send);
} rdmud_client_t;

typedef struct rdmud_transport {
    rdmud_lock_t lock;      /* guards the engine, the links and the plain fields below */
    rdmud_engine_t *engine; /* NULL until the first peer is added */
    rdmud_client_t client;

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
    rdmud_tally_t tally;
} rdmud_transport_t;

extern rdmud_transport_t rdmud_transport;

/* Reads the parameters, opens the ports and publishes them. Returns false if rdmud has nothing to
 * offer. `named`: the user listed rdmud among the components to use. */
bool rdmud_transport_open(const rdmud_client_t *client, bool named);

/* The peer for a process, or NULL if it cannot be reached. The first call starts the engine. */
rdmud_peer_t *rdmud_transport_connect(const opal_proc_t *proc);

/* Lets what was sent arrive, without calling the client, then frees everything. */
void rdmud_transport_close(void);

/* Tells the user of RDMUD_EVENT_SILENT, or of RDMUD_EVENT_UNREACHABLE, which ends the job. */
void rdmud_transport_explain(const rdmud_event_t *event);

/* Whether a list of components, as given to --mca, selects rdmud by name. */
bool rdmud_is_named_in(const char *selection);

/* Ends the job because of an operation with this peer that was denied or abandoned. */
void rdmud_transport_explain_rma(const rdmud_peer_t *peer, const struct rdmud_rma *rma);

static inline rdmud_time_t rdmud_now(void)
{
    struct timespec now;
    (void) clock_gettime(CLOCK_MONOTONIC, &now);
    return (rdmud_time_t) now.tv_sec * RDMUD_SECOND + (rdmud_time_t) now.tv_nsec;
}

#endif
