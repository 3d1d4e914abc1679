#include "link/verbs/rc/cm_iwarp.h"

#include "link/address.h"
#include "link/sigpipe.h"
#include "link/verbs/rc/events.h"
#include "link/verbs/rc/resources.h"
#include "link/verbs/rc/send.h"
#include "link/verbs/rc/tasks.h"

#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

enum {
    RESOLVE_MILLISECONDS = 2000,
    LISTEN_BACKLOG = 128,
};

static int error_of(int result)
{
    return 0 == result ? 0 : rdmud_verb_error();
}

/* We give librdmacm our QPs by number, so the id must be bound to the very device that they are
 * on. */
static int bind_to_port(const rdmud_rc_port_t *port, struct rdma_cm_id *id)
{
    uint8_t service = port->device.path.grh.traffic_class;
    rdmud_socket_address_t own;
    rdmud_host_to_socket(&own, port->rc.link.address.host, 0, port->interface);
    if (0 != rdma_bind_addr(id, &own.any)) {
        return rdmud_verb_error();
    }
    if (NULL == id->verbs
        || 0 != strcmp(id->verbs->device->name, port->device.context->device->name)) {
        return ENODEV;
    }
    return 0 == service ? 0
                        : error_of(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service,
                                                   sizeof(service)));
}

static void stop(rdmud_rc_port_t *port)
{
    if (NULL != port->listener) {
        struct rdma_event_channel *channel = port->listener->channel;
        rdmud_rc_unwatch(port, channel->fd);
        rdma_destroy_id(port->listener);
        rdma_destroy_event_channel(channel);
        port->listener = NULL;
    }
}

static int start_listening(rdmud_rc_port_t *port)
{
    errno = 0;
    struct rdma_event_channel *channel = rdma_create_event_channel();
    if (NULL == channel) {
        return rdmud_verb_error();
    }
    int error = error_of(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    if (0 == error) {
        error = error_of(rdma_create_id(channel, &port->listener, NULL, RDMA_PS_TCP));
    }
    if (0 != error) {
        rdma_destroy_event_channel(channel);
        return error;
    }
    error = bind_to_port(port, port->listener);
    if (0 == error) {
        error = error_of(rdma_listen(port->listener, LISTEN_BACKLOG));
    }
    return 0 == error ? rdmud_rc_watch(port, channel->fd) : error;
}

/* The port's first endpoint starts the listener. If that fails part way, rdmud_rc_destroy_shared
 * cleans up. */
static int prepare(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    int error = NULL == port->listener ? start_listening(port) : 0;
    if (0 != error) {
        return error;
    }
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .port_num = port->device.path.port_num,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    };
    ep->own.address.port = be16toh(rdma_get_src_port(port->listener));
    return ibv_modify_qp(ep->qp, &attributes, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static void break_if_failed(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    if (0 != error) {
        rdmud_rc_break(port, ep, error);
    }
}

static int resolve_address(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    const rdmud_address_t *peer = &ep->peer.address;
    rdmud_socket_address_t listener;
    rdmud_host_to_socket(&listener, peer->host, (int) peer->port, port->interface);
    int error = bind_to_port(port, ep->id);
    return 0 == error
               ? error_of(rdma_resolve_addr(ep->id, NULL, &listener.any, RESOLVE_MILLISECONDS))
               : error;
}

static int start_connect(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    static const rdmud_rc_task_t resolving = {resolve_address, break_if_failed, false};
    const rdmud_address_t *peer = &ep->peer.address;
    if (0 == peer->port || peer->port > UINT16_MAX || (ep->leads && NULL != ep->id)) {
        return EINVAL;
    }
    if (!ep->leads) {
        if (ep->was_greeted) {
            rdmud_rc_come_up(port, ep);
        }
        return 0;
    }
    int error = error_of(rdma_create_id(port->listener->channel, &ep->id, ep, RDMA_PS_TCP));
    if (0 == error) {
        rdmud_rc_assign(port, ep, &resolving);
    }
    return error;
}

static struct rdma_conn_param conn_param_of(const rdmud_rc_ep_t *ep, uint8_t peer_reads)
{
    uint8_t reads = RDMUD_MIN(ep->own.reads, peer_reads);
    return (struct rdma_conn_param){
        .responder_resources = reads, .initiator_depth = reads, .qp_num = ep->qp->qp_num};
}

/* Connecting, accepting and rejecting all write to the TCP socket, so they may raise SIGPIPE. */

static int send_request(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    (void) port;
    const rdmud_rc_private_data_t private_data = {ep->peer.address.qkey, ep->peer.index,
                                                  ep->own.reads, 0};
    struct rdma_conn_param param = conn_param_of(ep, ep->peer.reads);
    param.private_data = &private_data;
    param.private_data_len = sizeof(private_data);
    bool is_held = rdmud_sigpipe_hold();
    int error = error_of(rdma_connect(ep->id, &param));
    rdmud_sigpipe_discard(is_held);
    return error;
}

static int accept_request(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    (void) port;
    struct rdma_conn_param param = conn_param_of(ep, ep->initiator_depth);
    bool is_held = rdmud_sigpipe_hold();
    int error = error_of(rdma_accept(ep->id, &param));
    rdmud_sigpipe_discard(is_held);
    return error;
}

static int reject_request(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    (void) port;
    bool is_held = rdmud_sigpipe_hold();
    (void) rdma_reject(ep->id, NULL, 0);
    rdma_destroy_id(ep->id);
    rdmud_sigpipe_discard(is_held);
    return 0;
}

static void after_reject(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    (void) port, (void) error;
    free(ep);
}

static void queue_reject(rdmud_rc_port_t *port, struct rdma_cm_id *id)
{
    static const rdmud_rc_task_t rejecting = {reject_request, after_reject, true};
    rdmud_rc_ep_t *placeholder = calloc(1, sizeof(*placeholder));
    if (NULL == placeholder) {
        (void) reject_request(port, &(rdmud_rc_ep_t){.id = id});
        return;
    }
    placeholder->id = id;
    rdmud_rc_assign(port, placeholder, &rejecting);
}

static void handle_request(rdmud_rc_port_t *port, struct rdma_cm_id *id,
                           const rdmud_rc_private_data_t *private_data)
{
    static const rdmud_rc_task_t accepting = {accept_request, break_if_failed, false};
    rdmud_rc_ep_t *ep = private_data->index < port->max_eps ? port->eps[private_data->index] : NULL;
    if (NULL == ep || RDMUD_EP_BROKEN == ep->state || private_data->secret != ep->own.address.qkey
        || 0 == private_data->reads || NULL != ep->id) {
        queue_reject(port, id);
        return;
    }
    id->context = ep;
    ep->id = id;
    ep->initiator_depth = private_data->reads;
    ep->awaits_greeting = true;
    rdmud_rc_assign(port, ep, &accepting);
}

static void greet(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    const rdmud_datagram_t greeting = {.length = 1, .piece_count = 1, .pieces = {{"", 1}}};
    const rdmud_route_t route = rdmud_rc_route_to(ep);
    rdmud_rc_come_up(port, ep);
    (void) rdmud_rc_send(&port->rc.link, &route, &greeting, 1);
}

/* Takes the next step after a CM event. Returns 0, or the errno value that breaks the endpoint. */
static int advance(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, enum rdma_cm_event_type event)
{
    static const rdmud_rc_task_t requesting = {send_request, break_if_failed, false};
    switch (event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return error_of(rdma_resolve_route(ep->id, RESOLVE_MILLISECONDS));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        rdmud_rc_assign(port, ep, &requesting);
        return 0;
    case RDMA_CM_EVENT_ESTABLISHED:
        if (ep->leads) {
            greet(port, ep);
        }
        return 0;
    case RDMA_CM_EVENT_REJECTED:
        return ECONNREFUSED;
    default:
        return ECONNRESET;
    }
}

/* The event is acknowledged first, because destroying its id would wait for that. Once it is, a
 * task may destroy the id of an endpoint that is closing, so we read what we need beforehand. */
static void take_event(rdmud_rc_port_t *port, struct rdma_cm_event *event)
{
    enum rdma_cm_event_type type = event->event;
    struct rdma_cm_id *id = event->id;
    rdmud_rc_private_data_t private_data = {0};
    if (RDMA_CM_EVENT_CONNECT_REQUEST == type
        && event->param.conn.private_data_len >= sizeof(private_data)) {
        memcpy(&private_data, event->param.conn.private_data, sizeof(private_data));
    }
    rdmud_rc_ep_t *ep = id->context;
    rdma_ack_cm_event(event);
    if (RDMA_CM_EVENT_CONNECT_REQUEST == type) {
        handle_request(port, id, &private_data);
    } else if (NULL != ep && RDMUD_EP_BROKEN != ep->state) {
        break_if_failed(port, ep, advance(port, ep, type));
    }
}

/* Reading CM events costs a system call, so we ask to be called again only while some endpoint is
 * not yet up. A later failure shows in the CQ, as flushed receives. */
static void progress(rdmud_rc_port_t *port)
{
    struct rdma_cm_event *event = NULL;
    while (0 == rdma_get_cm_event(port->listener->channel, &event)) {
        take_event(port, event);
    }
    for (uint32_t i = 0; i < port->max_eps; i++) {
        port->has_deferred_work |= NULL != port->eps[i] && port->eps[i]->state < RDMUD_EP_UP;
    }
}

static void disconnect(rdmud_rc_ep_t *ep)
{
    if (NULL != ep->id) {
        bool is_held = rdmud_sigpipe_hold(); /* this rejects a request that is still unanswered */
        rdma_destroy_id(ep->id);
        rdmud_sigpipe_discard(is_held);
        ep->id = NULL;
    }
}

const rdmud_rc_cm_t rdmud_rc_cm_iwarp = {prepare, start_connect, progress, disconnect, stop};
