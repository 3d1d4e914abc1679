/* Joins two ends on iWARP, through librdmacm. The end that leads calls the other's port, which
 * answers at once, even before its own user has asked: a caller that is kept waiting can be slow to
 * close. iWARP lets only the caller send first, so it sends a greeting, which brings the other up.
 */
#include "link/verbs_rc.h"

#include "link/address.h"
#include "link/sigpipe.h"

#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <string.h>

enum {
    RESOLVE_MILLISECONDS = 2000,
    LISTEN_BACKLOG = 128,
};

static int error_of(int result)
{
    return 0 == result ? 0 : rdmud_verb_error();
}

/* Queue pairs are named by number, which means nothing on another device. */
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

/* Only a port's first end can find no listener; if that fails, closing the end stops it. */
static int prepare(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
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
    end->own.address.port = be16toh(rdma_get_src_port(port->listener));
    port->has_chores = true;
    return ibv_modify_qp(end->qp, &attributes, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static int join(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    const rdmud_address_t *peer = &end->peer.address;
    if (0 == peer->port || peer->port > UINT16_MAX || (end->leads && NULL != end->id)) {
        return EINVAL;
    }
    if (!end->leads) {
        if (end->was_greeted) {
            rdmud_rc_come_up(port, end);
        }
        return 0;
    }
    rdmud_socket_address_t listener;
    rdmud_host_to_socket(&listener, peer->host, (int) peer->port, port->interface);
    int error = error_of(rdma_create_id(port->listener->channel, &end->id, end, RDMA_PS_TCP));
    if (0 == error) {
        error = bind_to_port(port, end->id);
    }
    return 0 == error
               ? error_of(rdma_resolve_addr(end->id, NULL, &listener.any, RESOLVE_MILLISECONDS))
               : error;
}

static struct rdma_conn_param terms_of(const rdmud_rc_end_t *end, uint8_t peer_reads)
{
    uint8_t reads = RDMUD_MIN(end->own.reads, peer_reads);
    return (struct rdma_conn_param){
        .responder_resources = reads, .initiator_depth = reads, .qp_num = end->qp->qp_num};
}

static int place_call(rdmud_rc_end_t *end)
{
    const rdmud_rc_call_t call = {end->peer.address.qkey, end->peer.index, end->own.reads, 0};
    struct rdma_conn_param terms = terms_of(end, end->peer.reads);
    terms.private_data = &call;
    terms.private_data_len = sizeof(call);
    return error_of(rdma_connect(end->id, &terms));
}

static void answer_call(rdmud_rc_port_t *port, struct rdma_cm_id *id, const rdmud_rc_call_t *call)
{
    rdmud_rc_end_t *end = call->index < port->most_ends ? port->ends[call->index] : NULL;
    if (NULL == end || call->secret != end->own.address.qkey || 0 == call->reads || NULL != end->id
        || RDMUD_END_BROKEN == end->state) {
        (void) rdma_reject(id, NULL, 0);
        rdma_destroy_id(id);
        return;
    }
    struct rdma_conn_param terms = terms_of(end, call->reads);
    id->context = end;
    end->id = id;
    end->pool->awaits_greeting = true;
    if (0 != rdma_accept(id, &terms)) {
        rdmud_rc_break(port, end, rdmud_verb_error());
    }
}

static void greet(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    const rdmud_datagram_t greeting = {.length = 1, .piece_count = 1, .pieces = {{"", 1}}};
    rdmud_rc_come_up(port, end);
    (void) rdmud_rc_send(&port->rc.link, &(rdmud_route_t){{end->own.index}}, &greeting, 1);
}

/* Returns 0, or the errno value that breaks the end. */
static int advance(rdmud_rc_port_t *port, rdmud_rc_end_t *end, enum rdma_cm_event_type event)
{
    switch (event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return error_of(rdma_resolve_route(end->id, RESOLVE_MILLISECONDS));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return place_call(end);
    case RDMA_CM_EVENT_ESTABLISHED:
        if (end->leads) {
            greet(port, end);
        }
        return 0;
    case RDMA_CM_EVENT_REJECTED:
        return ECONNREFUSED;
    default:
        return ECONNRESET;
    }
}

/* An event is acknowledged first, since destroying its identifier would wait for that. */
static void take_event(rdmud_rc_port_t *port, struct rdma_cm_event *event)
{
    enum rdma_cm_event_type type = event->event;
    struct rdma_cm_id *id = event->id;
    rdmud_rc_call_t call = {0};
    if (RDMA_CM_EVENT_CONNECT_REQUEST == type
        && event->param.conn.private_data_len >= sizeof(call)) {
        memcpy(&call, event->param.conn.private_data, sizeof(call));
    }
    rdma_ack_cm_event(event);
    rdmud_rc_end_t *end = id->context;
    if (RDMA_CM_EVENT_CONNECT_REQUEST == type) {
        answer_call(port, id, &call);
    } else if (NULL != end && RDMUD_END_BROKEN != end->state) {
        int error = advance(port, end, type);
        if (0 != error) {
            rdmud_rc_break(port, end, error);
        }
    }
}

/* This costs a system call, so it is asked for again only while some end is not up. An end that
 * fails later shows in the CQ, by its flushed receives. */
static void serve(rdmud_rc_port_t *port)
{
    struct rdma_cm_event *event = NULL;
    while (0 == rdma_get_cm_event(port->listener->channel, &event)) {
        bool is_held = rdmud_sigpipe_hold(); /* calling, answering and refusing all send */
        take_event(port, event);
        rdmud_sigpipe_discard(is_held);
    }
    for (uint32_t i = 0; i < port->most_ends; i++) {
        port->has_chores |= NULL != port->ends[i] && port->ends[i]->state < RDMUD_END_UP;
    }
}

static void part(rdmud_rc_end_t *end)
{
    if (NULL != end->id) {
        rdma_destroy_id(end->id);
        end->id = NULL;
    }
}

const rdmud_rc_joiner_t rdmud_rc_iwarp_joiner = {prepare, join, serve, part, stop};
