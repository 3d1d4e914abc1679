/* The 16-byte host part of an address: an IPv6 address, a mapped IPv4 address or a GID. */
#ifndef RDMUD_ADDRESS_H
#define RDMUD_ADDRESS_H

#include "link/port.h"

#include <netinet/in.h>

enum {
    RDMUD_HOST_SIZE = 16,
    RDMUD_HOST_BITS = 128,
    RDMUD_IPV4_OFFSET = 12, /* where the IPv4 address starts within a mapped one */
    RDMUD_IPV4_OFFSET_BITS = 96,
    RDMUD_HOST_TEXT_SIZE = 46,
    RDMUD_PKEY_FULL_MEMBER = 0x8000,
    RDMUD_PKEY_PARTITION = 0x7fff,

    /* The two values of `prefix_bits` on InfiniBand. The second marks a port that a LID alone
     * does not reach, such as a virtual function. */
    RDMUD_INFINIBAND_PREFIX_BITS = 64,
    RDMUD_INFINIBAND_BY_GID = RDMUD_HOST_BITS,
};

/* True if packets to and from this verbs address need a GRH. */
static inline bool rdmud_address_needs_gid(const rdmud_address_t *address)
{
    return 0 == address->lid || RDMUD_INFINIBAND_BY_GID == address->prefix_bits;
}

/* A port that has no LID and is not Ethernet (EFA) does not tell a receiver where a datagram came
 * from. On such a port we put the source GID in front of every datagram. Returns the number of
 * bytes that this takes, which is 0 on other ports. */
static inline uint32_t rdmud_address_sgid_size(const rdmud_address_t *address)
{
    return RDMUD_FABRIC_INFINIBAND == address->fabric && 0 == address->lid ? RDMUD_HOST_SIZE : 0;
}

/* EFA's QP numbers have 16 bits. The `port` of an SRD address has the port's `link_index` above
 * them, and above that a bit which no QP number has. SRD and UD do not reach each other. */
enum {
    RDMUD_SRD_INDEX_SHIFT = 16,
    RDMUD_SRD_MARK = 1 << 24,
};

static inline bool rdmud_address_is_srd(const rdmud_address_t *address)
{
    return 0 != (address->port & RDMUD_SRD_MARK);
}

static inline uint32_t rdmud_srd_qp_number(uint32_t port)
{
    return (uint16_t) port;
}

static inline unsigned rdmud_srd_link_index(uint32_t port)
{
    return (uint8_t) (port >> RDMUD_SRD_INDEX_SHIFT);
}

bool rdmud_host_is_zero(const uint8_t *host);
bool rdmud_host_is_ipv4(const uint8_t *host);
bool rdmud_host_is_loopback(const uint8_t *host);
bool rdmud_host_is_link_local(const uint8_t *host);

/* True if the first `bits` bits agree. More than RDMUD_HOST_BITS counts as all of them. */
bool rdmud_hosts_share_prefix(const uint8_t *a, const uint8_t *b, unsigned bits);

/* `ipv4` points at four bytes in network order. */
void rdmud_host_from_ipv4(uint8_t *host, const void *ipv4);

/* Returns false unless `address` is an AF_INET or AF_INET6 one; it may be NULL. */
bool rdmud_host_from_socket(uint8_t *host, const struct sockaddr *address);

typedef union rdmud_socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} rdmud_socket_address_t;

/* `scope` is the interface, for a link-local IPv6 host. Returns the length of the address. */
socklen_t rdmud_host_to_socket(rdmud_socket_address_t *address, const uint8_t *host, int port,
                               int scope);

/* The prefix length that an AF_INET or AF_INET6 netmask gives a host; 0 for NULL. */
uint8_t rdmud_netmask_bits(const struct sockaddr *netmask);

/* Prints a mapped IPv4 address in plain dotted form. Returns `text`. */
const char *rdmud_host_print(const uint8_t *host, char text[RDMUD_HOST_TEXT_SIZE]);

#endif
