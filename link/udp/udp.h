/* The UDP link. ports.c finds the addresses, socket.c sets a socket up, and udp.c moves data. */
#ifndef RDMUD_UDP_H
#define RDMUD_UDP_H

#include "link/discovery/port_table.h"

#include <ifaddrs.h>
#include <netinet/in.h>

typedef struct rdmud_udp {
    rdmud_link_t link;
    int socket;
    socklen_t route_length; /* bytes of socket address in a route; 0 on the private port */
    bool gso;               /* cleared for good once the kernel refuses a train */
    bool gro;
    bool is_fast;      /* the CPU limits this port's rate, and not the cable */
    int receive_bytes; /* socket buffers, as granted */
    int send_bytes;
    struct rdmud_udp_buffers *buffers; /* NULL until started */
} rdmud_udp_t;

static inline rdmud_udp_t *rdmud_udp_of(const rdmud_link_t *link)
{
    return RDMUD_CONTAINER_OF(link, rdmud_udp_t, link);
}

/* These four do for UDP what their namesakes in port.h promise. */
void rdmud_udp_find(const rdmud_link_settings_t *settings, rdmud_port_table_t *table,
                    char *why_none);
rdmud_link_t *rdmud_udp_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                             char *why_not);
bool rdmud_udp_start(rdmud_link_t *link, char *why_not);
void rdmud_udp_describe(const rdmud_link_t *link, char *text);

/* A port that needs no network interface, and reaches only this process. Its link is a Unix socket
 * that is connected to itself. */
rdmud_port_t rdmud_udp_private_port(void);

/* Full-size datagrams that a socket buffer of the granted size holds without loss. */
uint32_t rdmud_udp_receive_room(uint32_t buffer_bytes, uint32_t mtu, uint32_t page_bytes);

/* What the kernel tells of an interface beyond its addresses. */
typedef struct rdmud_interface_facts {
    int index;
    int mtu;
    uint32_t megabits;
    int error; /* why the MTU is unknown, as an errno value; or 0 */
} rdmud_interface_facts_t;

typedef rdmud_interface_facts_t rdmud_interface_probe_t(const char *interface);

/* The part of rdmud_udp_find that makes no system call of its own. */
void rdmud_udp_list_ports(const struct ifaddrs *addresses, rdmud_interface_probe_t *probe,
                          const rdmud_link_settings_t *settings, rdmud_port_table_t *table);

/* The `route_to` operation. */
int rdmud_udp_route_to(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route);

/* Sets `link.batch` from the MTU and `gso`. */
void rdmud_udp_choose_batch(rdmud_udp_t *udp);

extern const rdmud_link_ops_t rdmud_udp_ops;

#endif
