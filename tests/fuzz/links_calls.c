/* An iWARP port whose endpoints open, are given spoilt addresses and close, while connection
 * requests come in with any private data. A request must be accepted if and only if it names a
 * waiting endpoint and knows its secret. This file stands in for librdmacm; no data moves. */
#include "tests/fuzz/links.h"

#include "link/verbs/rc/cm_iwarp.h"
#include "link/verbs/rc/port.h"
#include "tests/link/model/verbs.h"
#include "tests/link/verbs/rc/support.h"

#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    EPS = 3,
    LISTENING_PORT = 7000,
};

static rdmud_rc_port_t *port;
static ep_t eps[EPS]; /* `rc` is NULL unless it is open */
static struct rdma_cm_event *pending;
static int live_identifiers;
static uint32_t accepted_qp; /* its number, or 0 */

struct rdma_event_channel *rdma_create_event_channel(void)
{
    struct rdma_event_channel *channel = malloc(sizeof(*channel));
    channel->fd = eventfd(0, 0);
    return channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    close(channel->fd);
    free(channel);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space space)
{
    *id = malloc(sizeof(**id));
    **id = (struct rdma_cm_id){
        .verbs = port->device.context, .channel = channel, .context = context, .ps = space};
    live_identifiers++;
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    FUZZ_CHECK(NULL == pending); /* it would wait for the acknowledgement */
    free(id);
    live_identifiers--;
    return 0;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    (void) channel;
    *event = pending;
    return NULL == pending ? -1 : 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    free((void *) event->param.conn.private_data);
    free(event);
    pending = NULL;
    return 0;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
    FUZZ_CHECK(terms->qp_num == ((rdmud_rc_ep_t *) id->context)->qp->qp_num);
    FUZZ_CHECK(terms->initiator_depth >= 1 && terms->initiator_depth <= model.max_reads);
    FUZZ_CHECK(terms->initiator_depth == terms->responder_resources);
    return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
    accepted_qp = terms->qp_num;
    return rdma_connect(id, terms);
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    (void) id;
    return htobe16(LISTENING_PORT);
}

#define SUCCEEDS(name, ...)                      \
    int name(struct rdma_cm_id *id, __VA_ARGS__) \
    {                                            \
        FUZZ_CHECK(RDMA_PS_TCP == id->ps);       \
        return 0;                                \
    }
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
SUCCEEDS(rdma_bind_addr, struct sockaddr *own)
SUCCEEDS(rdma_listen, int backlog)
SUCCEEDS(rdma_reject, const void *data, uint8_t length)
SUCCEEDS(rdma_resolve_addr, struct sockaddr *own, struct sockaddr *peer, int milliseconds)
SUCCEEDS(rdma_resolve_route, int milliseconds)
SUCCEEDS(rdma_set_option, int level, int name, void *value, size_t size)
#pragma GCC diagnostic pop

/* The model knows only InfiniBand's changes of state, which name a P_Key. */
int modify_iwarp_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    return ibv_modify_qp(qp, attributes, mask | IBV_QP_PKEY_INDEX);
}

/* Takes over `event.param.conn.private_data`. */
static void deliver(struct rdma_cm_event event)
{
    pending = memcpy(malloc(sizeof(event)), &event, sizeof(event));
    (void) port->rc.link.ops->arm(&port->rc.link);
    poll_nothing(&port->rc.link);
    FUZZ_CHECK(NULL == pending);
}

/* The number of the queue pair that the call has a right to, or 0. */
static uint32_t rightful_qp(const rdmud_rc_private_data_t *call)
{
    for (const ep_t *ep = eps; ep < eps + EPS; ep++) {
        rdmud_rc_ep_address_t ep_address;
        memcpy(&ep_address, &ep->token, sizeof(ep_address));
        if (NULL != ep->rc && call->index == ep_address.index
            && call->secret == ep_address.address.qkey && 0 != call->reads && NULL == inside(ep)->id
            && RDMUD_EP_BROKEN != inside(ep)->state) {
            return inside(ep)->qp->qp_num;
        }
    }
    return 0;
}

static void receive_call(const ep_t *ep, fuzz_input_t *input)
{
    const rdmud_rc_ep_address_t *ep_address = &inside(ep)->own;
    rdmud_rc_private_data_t call = {ep_address->address.qkey, ep_address->index,
                                    (uint8_t) fuzz_scaled(input, 8), 0};
    fuzz_spoil(input, &call, sizeof(call));
    uint8_t length = 0 == fuzz_below(input, 4) ? (uint8_t) fuzz_scaled(input, 8) : sizeof(call);
    struct rdma_cm_event event = {.event = RDMA_CM_EVENT_CONNECT_REQUEST,
                                  .param.conn.private_data_len = length};
    if (0 != length) {
        event.param.conn.private_data =
            memcpy(calloc(1, length), &call, RDMUD_MIN(length, sizeof(call)));
    }
    rdma_create_id(port->listener->channel, &event.id, NULL, RDMA_PS_TCP);
    uint32_t rightful = length >= sizeof(call) ? rightful_qp(&call) : 0;
    accepted_qp = 0;
    deliver(event);
    FUZZ_CHECK(rightful == accepted_qp);
}

/* An endpoint that leads sends its request. Neither kind gets as far as being connected. */
static void connect_to_spoilt_address(ep_t *ep, fuzz_input_t *input)
{
    ep_t other = *ep;
    fuzz_spoil(input, &other.token, sizeof(other.token));
    bool leads = 0 != fuzz_below(input, 2);
    if (0 == connect_ep(ep, &other, leads) && leads) {
        struct rdma_cm_id *id = inside(ep)->id;
        deliver((struct rdma_cm_event){.id = id, .event = RDMA_CM_EVENT_ADDR_RESOLVED});
        deliver((struct rdma_cm_event){.id = id, .event = RDMA_CM_EVENT_ROUTE_RESOLVED});
    }
}

static void take_step(rdmud_link_t *link, fuzz_input_t *input)
{
    ep_t *ep = &eps[fuzz_below(input, EPS)];
    unsigned step = fuzz_below(input, 8);
    if (NULL == ep->rc) {
        open_ep(link, ep);
    } else if (step < 4) {
        receive_call(ep, input);
    } else if (step < 6) {
        connect_to_spoilt_address(ep, input);
    } else if (6 == step && NULL != inside(ep)->id) {
        deliver((struct rdma_cm_event){.id = inside(ep)->id, .event = RDMA_CM_EVENT_REJECTED});
    } else {
        close_ep(ep);
        ep->rc = NULL;
    }
    take_events(link->rc);
}

void fuzz_calls(fuzz_input_t *input)
{
    rdmud_link_settings_t settings = rc_settings(NULL);
    settings.rc_max = EPS;
    settings.rc_send_depth = settings.rc_receive_depth = 2;
    rdmud_port_t found = first_port(RDMUD_PORT_VERBS, &settings);
    rdmud_link_t link = {.address = {.host = {[10] = 0xff, 0xff, 10, 0, 0, 1},
                                     .mtu = 1472,
                                     .fabric = RDMUD_FABRIC_UDP,
                                     .prefix_bits = 120}};
    rdmud_device_t device;
    char why_not[RDMUD_TEXT_SIZE];
    model.transport = IBV_TRANSPORT_IWARP;
    FUZZ_CHECK(rdmud_device_open(&device, &found, &settings, why_not));
    rdmud_rc_attach(&link, &device, &settings, &rdmud_rc_cm_iwarp);
    port = rdmud_rc_port_of(&link.rc->link);
    memset(eps, 0, sizeof(eps));
    while (0 != input->size) {
        take_step(&link, input);
    }
    port->rc.link.ops->close(&port->rc.link);
    FUZZ_CHECK(0 == live_identifiers);
}
