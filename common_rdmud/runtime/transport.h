/* The one record that both components share: the contexts of this process, and the components
 * that receive their messages. lifecycle.c writes it, and the other modules read it. */
#ifndef RDMUD_TRANSPORT_H
#define RDMUD_TRANSPORT_H

#include "common_rdmud/ompi/compat.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/context.h"

typedef enum rdmud_role {
    RDMUD_ROLE_BTL,
    RDMUD_ROLE_MTL,
    RDMUD_ROLE_COUNT,
} rdmud_role_t;

/* Messages with lower tags are the BTL's. */
enum {
    RDMUD_FIRST_MTL_TAG = 256
};

/* The callbacks of a component. rdmud_context_progress calls them with no lock held, from one
 * thread at a time for each context. They may call any function of the runtime, including
 * rdmud_context_progress. */
typedef struct rdmud_client {
    void (*on_message)(rdmud_context_t *context, const rdmud_event_t *event);
    void (*on_sent)(rdmud_send_t *send);

    /* A process has finalized, and its peers are about to be freed in every context. The component
     * drops every pointer to them, or returns false to be asked again later. */
    bool (*remove_process)(const opal_proc_t *proc);
} rdmud_client_t;

typedef struct rdmud_transport {
    rdmud_client_t clients[RDMUD_ROLE_COUNT];
    int context_count; /* 0 while closed */
    bool asked;        /* the user named rdmud or set `link` */
    uint32_t key;
    rdmud_lock_t start_lock;
    bool has_started;
    rdmud_context_t contexts[RDMUD_MAX_CONTEXTS];
} rdmud_transport_t;

extern rdmud_transport_t rdmud_transport;

/* The main context carries windows, and all traffic that belongs to no communicator. */
static inline rdmud_context_t *rdmud_main_context(void)
{
    return &rdmud_transport.contexts[0];
}

static inline const rdmud_client_t *rdmud_client_for(uint16_t tag)
{
    return &rdmud_transport.clients[tag < RDMUD_FIRST_MTL_TAG ? RDMUD_ROLE_BTL : RDMUD_ROLE_MTL];
}

#endif
