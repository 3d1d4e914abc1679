/* The calls of librdmacm that rdmud makes. */
#include "rdmud_config.h"

#include "tests/strict/faults.h"

#if RDMUD_HAVE_RDMACM
#    include <rdma/rdma_cma.h>

#    define FAILS(name, parameters, arguments) FALLIBLE(int, name, parameters, arguments, EIO, -1)

/* clang-format off */
FAILS(rdma_bind_addr, (struct rdma_cm_id *id, struct sockaddr *own), (id, own))
FAILS(rdma_set_option, (struct rdma_cm_id *id, int level, int name, void *value, size_t size),
      (id, level, name, value, size))
FAILS(rdma_listen, (struct rdma_cm_id *id, int backlog), (id, backlog))
FAILS(rdma_resolve_addr,
      (struct rdma_cm_id *id, struct sockaddr *own, struct sockaddr *peer, int milliseconds),
      (id, own, peer, milliseconds))
FAILS(rdma_resolve_route, (struct rdma_cm_id *id, int milliseconds), (id, milliseconds))
FAILS(rdma_connect, (struct rdma_cm_id *id, struct rdma_conn_param *terms), (id, terms))
FAILS(rdma_accept, (struct rdma_cm_id *id, struct rdma_conn_param *terms), (id, terms))
FAILS(rdma_get_cm_event, (struct rdma_event_channel *channel, struct rdma_cm_event **event),
      (channel, event))
/* clang-format on */

struct rdma_event_channel *rdma_create_event_channel(void)
{
    site_t *site = SITE(rdma_create_event_channel);
    struct rdma_event_channel *channel =
        faults_strike(site, ENOMEM) ? NULL : REAL(rdma_create_event_channel)();
    if (NULL != channel) {
        faults_remember(site, "channel", (uintptr_t) channel);
    }
    return channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    (void) faults_forget("channel", (uintptr_t) channel);
    REAL(rdma_destroy_event_channel)(channel);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *user,
                   enum rdma_port_space space)
{
    site_t *site = SITE(rdma_create_id);
    int result = faults_strike(site, ENOMEM) ? -1 : REAL(rdma_create_id)(channel, id, user, space);
    if (0 == result) {
        faults_remember(site, "identifier", (uintptr_t) *id);
    }
    return result;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    (void) faults_forget("identifier", (uintptr_t) id);
    return REAL(rdma_destroy_id)(id);
}
#endif
