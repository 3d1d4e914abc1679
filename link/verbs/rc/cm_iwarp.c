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

/* Only a port's first end can find no listener; if that fails, unsharing stops it. */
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
    return ibv_modify_qp(end->qp, &attributes, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static void break_if_failed(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    if (0 != error) {
        rdmud_rc_break(port, end, error);
    }
}

static int resolve_address(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    const rdmud_address_t *peer = &end->peer.address;
    rdmud_socket_address_t listener;
    rdmud_host_to_socket(&listener, peer->host, (int) peer->port, port->interface);
    int error = bind_to_port(port, end->id);
    return 0 == error
               ? error_of(rdma_resolve_addr(end->id, NULL, &listener.any, RESOLVE_MILLISECONDS))
               : error;
}

static int join(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    static const rdmud_rc_task_t resolving = {resolve_address, break_if_failed, false};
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
    int error = error_of(rdma_create_id(port->listener->channel, &end->id, end, RDMA_PS_TCP));
    if (0 == error) {
        rdmud_rc_assign(port, end, &resolving);
    }
    return error;
}

static struct rdma_conn_param terms_of(const rdmud_rc_end_t *end, uint8_t peer_reads)
{
    uint8_t reads = RDMUD_MIN(end->own.reads, peer_reads);
    return (struct rdma_conn_param){
        .responder_resources = reads, .initiator_depth = reads, .qp_num = end->qp->qp_num};
}

/* Calling, answering and refusing all send, and so may raise SIGPIPE. */

static int place_call(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    (void) port;
    const rdmud_rc_call_t call = {end->peer.address.qkey, end->peer.index, end->own.reads, 0};
    struct rdma_conn_param terms = terms_of(end, end->peer.reads);
    terms.private_data = &call;
    terms.private_data_len = sizeof(call);
    bool is_held = rdmud_sigpipe_hold();
    int error = error_of(rdma_connect(end->id, &terms));
    rdmud_sigpipe_discard(is_held);
    return error;
}

static int accept_call(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    (void) port;
    struct rdma_conn_param terms = terms_of(end, end->caller_reads);
    bool is_held = rdmud_sigpipe_hold();
    int error = error_of(rdma_accept(end->id, &terms));
    rdmud_sigpipe_discard(is_held);
    return error;
}

static int reject_call(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    (void) port;
    bool is_held = rdmud_sigpipe_hold();
    (void) rdma_reject(end->id, NULL, 0);
    rdma_destroy_id(end->id);
    rdmud_sigpipe_discard(is_held);
    return 0;
}

static void after_reject(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    (void) port, (void) error;
    free(end);
}

static void refuse_call(rdmud_rc_port_t *port, struct rdma_cm_id *id)
{
    static const rdmud_rc_task_t rejecting = {reject_call, after_reject, true};
    rdmud_rc_end_t *bearer = calloc(1, sizeof(*bearer));
    if (NULL == bearer) {
        (void) reject_call(port, &(rdmud_rc_end_t){.id = id});
        return;
    }
    bearer->id = id;
    rdmud_rc_assign(port, bearer, &rejecting);
}

static void answer_call(rdmud_rc_port_t *port, struct rdma_cm_id *id, const rdmud_rc_call_t *call)
{
    static const rdmud_rc_task_t accepting = {accept_call, break_if_failed, false};
    rdmud_rc_end_t *end = call->index < port->most_ends ? port->ends[call->index] : NULL;
    if (NULL == end || RDMUD_END_BROKEN == end->state || call->secret != end->own.address.qkey
        || 0 == call->reads || NULL != end->id) {
        refuse_call(port, id);
        return;
    }
    id->context = end;
    end->id = id;
    end->caller_reads = call->reads;
    end->pool->awaits_greeting = true;
    rdmud_rc_assign(port, end, &accepting);
}

static void greet(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    const rdmud_datagram_t greeting = {.length = 1, .piece_count = 1, .pieces = {{"", 1}}};
    const rdmud_route_t route = rdmud_rc_route_to(end);
    rdmud_rc_come_up(port, end);
    (void) rdmud_rc_send(&port->rc.link, &route, &greeting, 1);
}

/* Returns 0, or the errno value that breaks the end. */
static int advance(rdmud_rc_port_t *port, rdmud_rc_end_t *end, enum rdma_cm_event_type event)
{
    static const rdmud_rc_task_t calling = {place_call, break_if_failed, false};
    switch (event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return error_of(rdma_resolve_route(end->id, RESOLVE_MILLISECONDS));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        rdmud_rc_assign(port, end, &calling);
        return 0;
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

/* An event is acknowledged first, since destroying its identifier would wait for that. From then on
 * a task may destroy the identifier of an end that is closing. */
static void take_event(rdmud_rc_port_t *port, struct rdma_cm_event *event)
{
    enum rdma_cm_event_type type = event->event;
    struct rdma_cm_id *id = event->id;
    rdmud_rc_call_t call = {0};
    if (RDMA_CM_EVENT_CONNECT_REQUEST == type
        && event->param.conn.private_data_len >= sizeof(call)) {
        memcpy(&call, event->param.conn.private_data, sizeof(call));
    }
    rdmud_rc_end_t *end = id->context;
    rdma_ack_cm_event(event);
    if (RDMA_CM_EVENT_CONNECT_REQUEST == type) {
        answer_call(port, id, &call);
    } else if (NULL != end && RDMUD_END_BROKEN != end->state) {
        break_if_failed(port, end, advance(port, end, type));
    }
}

/* This costs a system call, so it is asked for again only while some end is not up. An end that
 * fails later shows in the CQ, by its flushed receives. */
static void serve(rdmud_rc_port_t *port)
{
    struct rdma_cm_event *event = NULL;
    while (0 == rdma_get_cm_event(port->listener->channel, &event)) {
        take_event(port, event);
    }
    for (uint32_t i = 0; i < port->most_ends; i++) {
        port->has_chores |= NULL != port->ends[i] && port->ends[i]->state < RDMUD_END_UP;
    }
}

static void part(rdmud_rc_end_t *end)
{
    if (NULL != end->id) {
        bool is_held = rdmud_sigpipe_hold(); /* a call that is still unanswered is refused */
        rdma_destroy_id(end->id);
        rdmud_sigpipe_discard(is_held);
        end->id = NULL;
    }
}

const rdmud_rc_joiner_t rdmud_rc_iwarp_joiner = {prepare, join, serve, part, stop};
