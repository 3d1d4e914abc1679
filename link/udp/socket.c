/* Opens, sizes and binds the socket of a UDP link. */
#include "link/udp/udp.h"

#include "link/address.h"
#include "link/text.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    PACKET_SLACK = 512,  /* headers, headroom and the kernel's trailer, around the payload */
    PACKET_RECORD = 256, /* the kernel's descriptor of a packet */
    PAGES_IN_POWERS = 4, /* up to this many pages, an allocation is a power of two */
    FAST_MEGABITS = 10000,
};

/* Linux accepts an IPv6 socket address without its last field, the scope, and then uses the
 * interface of the socket's own link-local address. So a route can be handed to the kernel as it
 * is. */
_Static_assert(offsetof(struct sockaddr_in6, sin6_scope_id) == sizeof(rdmud_route_t),
               "a route holds a socket address");

int rdmud_udp_route_to(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route)
{
    if (0 == rdmud_udp_of(link)->route_length) {
        memset(route, 0, sizeof(*route));
        return 0 == memcmp(address, &link->address, sizeof(*address)) ? 0 : ENETUNREACH;
    }
    if (RDMUD_FABRIC_UDP != address->fabric
        || rdmud_host_is_ipv4(address->host) != rdmud_host_is_ipv4(link->address.host)) {
        return EAFNOSUPPORT;
    }
    if (0 == address->port || address->port > UINT16_MAX) {
        return EINVAL;
    }
    rdmud_socket_address_t destination;
    rdmud_host_to_socket(&destination, address->host, (int) address->port, 0);
    memcpy(route, &destination, sizeof(*route));
    return 0;
}

static bool set_option(const rdmud_udp_t *udp, int level, int name, int value)
{
    return 0 == setsockopt(udp->socket, level, name, &value, sizeof(value));
}

/* Returns the size granted, which the kernel caps without telling. */
static int size_buffer(const rdmud_udp_t *udp, int name, int wanted)
{
    int granted = 0;
    socklen_t length = sizeof(granted);
    if (wanted > 0) {
        set_option(udp, SOL_SOCKET, name, wanted);
    }
    getsockopt(udp->socket, SOL_SOCKET, name, &granted, &length);
    return granted;
}

/* The kernel charges a queued packet for the whole allocation that holds it, and drivers receive
 * into at least half a page. It may also go on charging up to a quarter of the socket buffer for
 * packets that have already been read. */
uint32_t rdmud_udp_receive_room(uint32_t buffer_bytes, uint32_t mtu, uint32_t page_bytes)
{
    uint32_t allocation = page_bytes / 2;
    while (allocation < mtu + PACKET_SLACK) {
        allocation += allocation < PAGES_IN_POWERS * page_bytes ? allocation : page_bytes;
    }
    return RDMUD_MAX(1U, buffer_bytes / 4 * 3 / (allocation + PACKET_RECORD));
}

static void tune_socket(rdmud_udp_t *udp, const rdmud_link_settings_t *settings)
{
    udp->receive_bytes = size_buffer(udp, SO_RCVBUF, settings->udp_buffer);
    udp->send_bytes = size_buffer(udp, SO_SNDBUF, settings->udp_buffer);
    udp->link.receive_room = rdmud_udp_receive_room(
        (uint32_t) udp->receive_bytes, udp->link.address.mtu, (uint32_t) getpagesize());

    /* A kernel without GSO would ignore the control message and send one giant datagram. */
    udp->gso = settings->udp_offload && set_option(udp, SOL_UDP, UDP_SEGMENT, 0);
    udp->gro = settings->udp_offload && set_option(udp, SOL_UDP, UDP_GRO, 1);
    rdmud_udp_choose_batch(udp);
}

/* A class that the user has chosen is taken whole, with its ECN bits. */
static bool set_traffic_class(const rdmud_udp_t *udp, int wanted, char *why_not)
{
    bool ipv4 = rdmud_host_is_ipv4(udp->link.address.host);
    int level = ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
    bool reads_marks = set_option(udp, level, ipv4 ? IP_RECVTOS : IPV6_RECVTCLASS, 1);
    int traffic_class = RDMUD_AUTO == wanted && reads_marks ? RDMUD_ECN_CAPABLE : wanted;
    if (traffic_class > 0 && !set_option(udp, level, ipv4 ? IP_TOS : IPV6_TCLASS, traffic_class)
        && RDMUD_AUTO != wanted) {
        rdmud_text_set(why_not, "cannot set traffic class %d: %s", traffic_class, strerror(errno));
        return false;
    }
    return true;
}

/* Returns 0 or an errno value. Port 0 means any. */
static int bind_to(rdmud_udp_t *udp, int port, int scope)
{
    rdmud_socket_address_t own;
    socklen_t length = rdmud_host_to_socket(&own, udp->link.address.host, port, scope);
    if (0 != bind(udp->socket, &own.any, length)
        || 0 != getsockname(udp->socket, &own.any, &length)) {
        return errno;
    }
    udp->link.address.port =
        ntohs(AF_INET == own.any.sa_family ? own.ipv4.sin_port : own.ipv6.sin6_port);
    udp->route_length = RDMUD_MIN(length, (socklen_t) sizeof(rdmud_route_t));
    return 0;
}

static bool bind_in_range(rdmud_udp_t *udp, int scope, const rdmud_link_settings_t *settings,
                          char *why_not)
{
    bool any = 0 == settings->udp_port_min && 0 == settings->udp_port_max;
    int first = any ? 0 : RDMUD_MAX(1, settings->udp_port_min);
    int last = any || 0 != settings->udp_port_max ? settings->udp_port_max : UINT16_MAX;
    if (first > last || last > UINT16_MAX) {
        rdmud_text_set(why_not, "%d to %d is not a range of UDP ports", first, last);
        return false;
    }
    /* The ranks of a host start at different places, so that few of them collide. */
    uint32_t span = (uint32_t) (last - first + 1);
    uint32_t start = (uint32_t) settings->self % span;
    int error = EADDRINUSE;
    for (uint32_t i = 0; i < span && (EADDRINUSE == error || EACCES == error); i++) {
        error = bind_to(udp, first + (int) ((start + i) % span), scope);
    }
    if (0 == error) {
        return true;
    }
    char host[RDMUD_HOST_TEXT_SIZE];
    rdmud_host_print(udp->link.address.host, host);
    if (!any && (EADDRINUSE == error || EACCES == error)) {
        rdmud_text_set(why_not,
                       "no UDP port from %d to %d is free on %s (%s); widen the range, since each "
                       "rank on a host needs a port of its own",
                       first, last, host, strerror(error));
    } else {
        rdmud_text_set(why_not, "cannot bind a UDP socket to %s: %s", host, strerror(error));
    }
    return false;
}

rdmud_port_t rdmud_udp_private_port(void)
{
    rdmud_port_t port = {
        .kind = RDMUD_PORT_UDP,
        .name = "self",
        .selected = true,
        .address = {.fabric = RDMUD_FABRIC_UDP,
                    .mtu = RDMUD_MAX_MTU,
                    .qkey = (uint32_t) getpid()}}; /* no other process has this address */
    return port;
}

/* Binding a Unix socket with only the family makes the kernel choose a name for it. */
static bool connect_to_itself(const rdmud_udp_t *udp, char *why_not)
{
    struct sockaddr_un own = {.sun_family = AF_UNIX};
    socklen_t length = sizeof(own);
    if (0 != bind(udp->socket, (struct sockaddr *) &own, sizeof(own.sun_family))
        || 0 != getsockname(udp->socket, (struct sockaddr *) &own, &length)
        || 0 != connect(udp->socket, (struct sockaddr *) &own, length)) {
        rdmud_text_set(why_not, "cannot connect a socket to itself: %s", strerror(errno));
        return false;
    }
    return true;
}

static int family_of(const rdmud_port_t *port)
{
    if (rdmud_host_is_zero(port->address.host)) {
        return AF_UNIX;
    }
    return rdmud_host_is_ipv4(port->address.host) ? AF_INET : AF_INET6;
}

rdmud_link_t *rdmud_udp_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                             char *why_not)
{
    rdmud_udp_t *udp = calloc(1, sizeof(*udp));
    if (NULL == udp) {
        rdmud_text_set(why_not, "out of memory");
        return NULL;
    }
    udp->link.ops = &rdmud_udp_ops;
    udp->link.address = port->address;
    udp->is_fast = port->megabits >= FAST_MEGABITS;
    udp->socket = socket(family_of(port), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (udp->socket < 0) {
        rdmud_text_set(why_not, "cannot open a UDP socket: %s", strerror(errno));
        free(udp);
        return NULL;
    }
    tune_socket(udp, settings);
    bool is_bound = AF_UNIX == family_of(port)
                        ? connect_to_itself(udp, why_not)
                        : set_traffic_class(udp, settings->traffic_class, why_not)
                              && bind_in_range(udp, port->number, settings, why_not);
    if (!is_bound) {
        udp->link.ops->close(&udp->link);
        return NULL;
    }
    return &udp->link;
}

void rdmud_udp_describe(const rdmud_link_t *link, char *text)
{
    const rdmud_udp_t *udp = rdmud_udp_of(link);
    rdmud_text_set(text,
                   "mtu=%u gso=%d gro=%d batch=%u receive_buffer=%d send_buffer=%d receive_room=%u",
                   link->address.mtu, udp->gso, udp->gro, link->batch, udp->receive_bytes,
                   udp->send_bytes, link->receive_room);
}
