/* What the tests of connections share: endpoints, their events, and the promises of rc.h. */
#ifndef RDMUD_TESTS_LINK_VERBS_RC_SUPPORT_H
#define RDMUD_TESTS_LINK_VERBS_RC_SUPPORT_H

#include "tests/link/support.h"

#include "link/verbs/rc/state.h"

/* One endpoint, which is its own `owner`, and the events that it has had. */
typedef struct ep {
    rdmud_rc_t *rc;
    rdmud_route_t route;
    rdmud_rc_token_t token;
    int opens; /* and closes, that were in progress */
    int closes;
    int ups;
    int breaks;
    int dones;
    void *last_cookie;
    bool writes_aside;
} ep_t;

/* The link's own record of it. */
static inline rdmud_rc_ep_t *inside(const ep_t *ep)
{
    return rdmud_rc_ep_of(&ep->route);
}

/* Two started ports. `near` leads, and `far` belongs to the receiver. */
typedef struct wire {
    pair_t ports;
    ep_t near;
    ep_t far;
} wire_t;

/* Memory that a port has pinned. */
typedef struct pinned {
    rdmud_rc_t *rc;
    uint8_t *bytes;
    size_t length;
    rdmud_pin_t pin;
} pinned_t;

rdmud_link_settings_t rc_settings(const char *include);

void open_ep(rdmud_link_t *port, ep_t *ep);
void close_ep(ep_t *ep);
int connect_ep(ep_t *ep, const ep_t *other, bool leads);

/* Opens an endpoint on each port, connects them and waits until both are up. */
void connect_eps(const pair_t *ports, ep_t *near, ep_t *far);
void start_wire(wire_t *wire, rdmud_link_settings_t near, rdmud_link_settings_t far);

/* Counts the events of a port in their endpoints. */
void take_events(rdmud_rc_t *rc);

/* Polls two endpoints until a count of events reaches `wanted`. No datagram may arrive. */
void await_count(ep_t *a, ep_t *b, const int *count, int wanted);

/* The connection as a pair of links, from one endpoint to the other. */
pair_t one_way(const ep_t *from, const ep_t *to);

/* Puts the queue pair into the error state. */
void fail_ep(const ep_t *ep);

/* Maps memory, fills it from `seed`, makes it read-only unless `access` writes, and pins it. */
pinned_t pin_memory(rdmud_rc_t *rc, size_t length, unsigned access, int seed);
void unpin_memory(const pinned_t *memory);

/* Of `length` bytes, at the same offset in both. The cookie is the local address. */
bool start_transfer(ep_t *ep, const pinned_t *local, const pinned_t *remote, size_t offset,
                    uint32_t length, bool is_write);

/* What rc.h promises. These leave the connection up. */
void check_datagrams(wire_t *wire);
void check_pinned_datagrams(const wire_t *wire);
void check_transfers(wire_t *wire, uint32_t longest);
void check_overrun(wire_t *wire);

/* These open and close endpoints of their own. */
void check_bad_tokens(const pair_t *ports);
void check_bad_key(const pair_t *ports);
void check_forced_error(const pair_t *ports);
void check_owners(const pair_t *ports);
void check_close_amid_traffic(wire_t *wire);

#endif
