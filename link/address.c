/* Classifying, pairing and printing addresses. */
#include "link/address.h"

#include "link/text.h"

#include <arpa/inet.h>
#include <string.h>

/* How likely two addresses are to reach each other, from worst to best. */
typedef enum closeness {
    NO_PATH,
    UNKNOWN_SEGMENT, /* works only on one segment, and the addresses cannot tell */
    ROUTED,
    SAME_SUBNET,
    SAME_PORT,
} closeness_t;

enum {
    VERBS_BONUS = SAME_PORT, /* the worst verbs path beats the best UDP one */
    DEFAULT_PKEY = RDMUD_PKEY_FULL_MEMBER | RDMUD_PKEY_PARTITION,
};

static const uint8_t ipv4_prefix[RDMUD_IPV4_OFFSET] = {[10] = 0xff, [11] = 0xff};

bool rdmud_host_is_zero(const uint8_t *host)
{
    return 0 == memcmp(host, &in6addr_any, RDMUD_HOST_SIZE);
}

bool rdmud_host_is_ipv4(const uint8_t *host)
{
    return 0 == memcmp(host, ipv4_prefix, sizeof(ipv4_prefix));
}

bool rdmud_host_is_loopback(const uint8_t *host)
{
    if (rdmud_host_is_ipv4(host)) {
        return IN_LOOPBACKNET == host[RDMUD_IPV4_OFFSET];
    }
    return 0 == memcmp(host, &in6addr_loopback, RDMUD_HOST_SIZE);
}

bool rdmud_host_is_link_local(const uint8_t *host)
{
    if (rdmud_host_is_ipv4(host)) {
        return 169 == host[RDMUD_IPV4_OFFSET] && 254 == host[RDMUD_IPV4_OFFSET + 1];
    }
    return 0xfe == host[0] && 0x80 == (host[1] & 0xc0);
}

bool rdmud_hosts_share_prefix(const uint8_t *a, const uint8_t *b, unsigned bits)
{
    bits = RDMUD_MIN(bits, (unsigned) RDMUD_HOST_BITS);
    unsigned whole = bits / 8;
    unsigned rest = bits % 8;
    return 0 == memcmp(a, b, whole) && (0 == rest || 0 == (a[whole] ^ b[whole]) >> (8 - rest));
}

void rdmud_host_from_ipv4(uint8_t *host, const void *ipv4)
{
    memcpy(host, ipv4_prefix, sizeof(ipv4_prefix));
    memcpy(host + RDMUD_IPV4_OFFSET, ipv4, sizeof(struct in_addr));
}

bool rdmud_host_from_socket(uint8_t *host, const struct sockaddr *address)
{
    if (NULL != address && AF_INET == address->sa_family) {
        rdmud_host_from_ipv4(host, &((const struct sockaddr_in *) address)->sin_addr);
        return true;
    }
    if (NULL != address && AF_INET6 == address->sa_family) {
        memcpy(host, &((const struct sockaddr_in6 *) address)->sin6_addr, RDMUD_HOST_SIZE);
        return true;
    }
    return false;
}

socklen_t rdmud_host_to_socket(rdmud_socket_address_t *address, const uint8_t *host, int port,
                               int scope)
{
    memset(address, 0, sizeof(*address));
    if (rdmud_host_is_ipv4(host)) {
        address->ipv4.sin_family = AF_INET;
        address->ipv4.sin_port = htons((uint16_t) port);
        memcpy(&address->ipv4.sin_addr, host + RDMUD_IPV4_OFFSET, sizeof(struct in_addr));
        return sizeof(address->ipv4);
    }
    address->ipv6.sin6_family = AF_INET6;
    address->ipv6.sin6_port = htons((uint16_t) port);
    address->ipv6.sin6_scope_id = rdmud_host_is_link_local(host) ? (uint32_t) scope : 0;
    memcpy(&address->ipv6.sin6_addr, host, RDMUD_HOST_SIZE);
    return sizeof(address->ipv6);
}

uint8_t rdmud_netmask_bits(const struct sockaddr *netmask)
{
    uint8_t mask[RDMUD_HOST_SIZE];
    if (!rdmud_host_from_socket(mask, netmask)) {
        return 0;
    }
    int first = AF_INET == netmask->sa_family ? RDMUD_IPV4_OFFSET : 0;
    int bits = 8 * first;
    for (int i = first; i < RDMUD_HOST_SIZE; i++) {
        bits += __builtin_popcount(mask[i]);
    }
    return (uint8_t) bits;
}

const char *rdmud_host_print(const uint8_t *host, char text[RDMUD_HOST_TEXT_SIZE])
{
    if (rdmud_host_is_ipv4(host)) {
        return inet_ntop(AF_INET, host + RDMUD_IPV4_OFFSET, text, RDMUD_HOST_TEXT_SIZE);
    }
    return inet_ntop(AF_INET6, host, text, RDMUD_HOST_TEXT_SIZE);
}

static bool pkeys_compatible(uint16_t a, uint16_t b)
{
    return 0 != (a & RDMUD_PKEY_PARTITION) && 0 == ((a ^ b) & RDMUD_PKEY_PARTITION)
           && 0 != ((a | b) & RDMUD_PKEY_FULL_MEMBER);
}

static bool same_host_part(const rdmud_address_t *a, const rdmud_address_t *b)
{
    return 0 == memcmp(a->host, b->host, RDMUD_HOST_SIZE);
}

static closeness_t infiniband_closeness(const rdmud_address_t *a, const rdmud_address_t *b,
                                        bool same_host)
{
    /* Ports without LIDs (EFA) are addressed by GID alone, and form a fabric of their own. */
    if ((0 == a->lid) != (0 == b->lid)
        || !rdmud_hosts_share_prefix(a->host, b->host, RDMUD_INFINIBAND_PREFIX_BITS)) {
        return NO_PATH;
    }
    return same_host && same_host_part(a, b) ? SAME_PORT : SAME_SUBNET;
}

static closeness_t ethernet_closeness(const rdmud_address_t *a, const rdmud_address_t *b,
                                      bool same_host)
{
    if (rdmud_host_is_ipv4(a->host) != rdmud_host_is_ipv4(b->host)) {
        return NO_PATH;
    }
    if (same_host_part(a, b)) {
        return same_host ? SAME_PORT : NO_PATH;
    }
    if (!same_host && (rdmud_host_is_loopback(a->host) || rdmud_host_is_loopback(b->host))) {
        return NO_PATH;
    }
    if (RDMUD_FABRIC_ROCE_V1 == a->fabric) {
        return UNKNOWN_SEGMENT;
    }
    bool link_local = rdmud_host_is_link_local(a->host);
    if (link_local != rdmud_host_is_link_local(b->host)) {
        return NO_PATH;
    }
    if (link_local) {
        return UNKNOWN_SEGMENT;
    }
    bool neighbours =
        0 != a->prefix_bits && 0 != b->prefix_bits
        && rdmud_hosts_share_prefix(a->host, b->host, RDMUD_MAX(a->prefix_bits, b->prefix_bits));
    return neighbours ? SAME_SUBNET : ROUTED;
}

int rdmud_address_affinity(const rdmud_address_t *local, const rdmud_address_t *remote,
                           bool same_host)
{
    if (local->fabric != remote->fabric) {
        return 0;
    }
    if (RDMUD_FABRIC_UDP == local->fabric) {
        return (int) ethernet_closeness(local, remote, same_host);
    }
    if (!pkeys_compatible(local->pkey, remote->pkey)
        || rdmud_address_is_srd(local) != rdmud_address_is_srd(remote)) {
        return 0;
    }
    closeness_t closeness = RDMUD_FABRIC_INFINIBAND == local->fabric
                                ? infiniband_closeness(local, remote, same_host)
                                : ethernet_closeness(local, remote, same_host);
    return NO_PATH == closeness ? 0 : VERBS_BONUS + (int) closeness;
}

void rdmud_address_print(const rdmud_address_t *address, char text[RDMUD_TEXT_SIZE])
{
    char host[RDMUD_HOST_TEXT_SIZE];
    if (RDMUD_FABRIC_UDP == address->fabric) {
        rdmud_text_set(text, "%s UDP port %u", rdmud_host_print(address->host, host),
                       address->port);
    } else if (0 != address->lid) {
        rdmud_text_set(text, "LID %u QP %u", address->lid, address->port);
    } else {
        bool is_srd = rdmud_address_is_srd(address);
        rdmud_text_set(text, "GID %s %s %u", inet_ntop(AF_INET6, address->host, host, sizeof(host)),
                       is_srd ? "SRD QP" : "QP",
                       is_srd ? rdmud_srd_qp_number(address->port) : address->port);
    }
    if (RDMUD_FABRIC_UDP != address->fabric && DEFAULT_PKEY != address->pkey) {
        rdmud_text_append(text, " P_Key 0x%04x", address->pkey);
    }
}
