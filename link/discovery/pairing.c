#include "link/discovery/pairing.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    LAST_RESORTS = 2, /* the most UDP fallbacks; each costs memory for every peer */
    SPEED_RATIO = 2,  /* a rail more than this many times slower would delay the others */
};

typedef struct search {
    rdmud_pairing_t *pairing;
    bool is_udp;
    bool wants_namesakes;
    uint32_t our_taken; /* one bit for each port that is already paired */
    uint32_t their_taken;
    int affinities[RDMUD_MAX_PORTS][RDMUD_MAX_PORTS]; /* 0 once the two are paired */
} search_t;

rdmud_stack_t rdmud_own_stack(void)
{
    rdmud_stack_t stack = {.namespace_inode = 0};
    struct stat namespace;
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (NULL == boot) {
        return stack;
    }
    if (1 == fread(stack.boot_id, sizeof(stack.boot_id), 1, boot)
        && 0 == stat("/proc/thread-self/ns/net", &namespace)) {
        stack.namespace_inode = namespace.st_ino;
    }
    (void) fclose(boot);
    return stack;
}

bool rdmud_is_same_stack(const rdmud_stack_t *a, const rdmud_stack_t *b, bool are_neighbours)
{
    if (0 == a->namespace_inode || 0 == b->namespace_inode) {
        return are_neighbours;
    }
    /* A container can have a boot id of its own, and yet share its host's network. */
    return are_neighbours ? a->namespace_inode == b->namespace_inode
                          : 0 == memcmp(a, b, sizeof(*a));
}

uint8_t rdmud_port_mark(const rdmud_port_t *port)
{
    uint8_t mark = 0;
    for (const char *character = port->name; '\0' != *character; character++) {
        mark = (uint8_t) (31 * mark + *character);
    }
    return mark;
}

static bool are_namesakes(const rdmud_pairing_t *pairing, int ours, int theirs)
{
    return rdmud_port_mark(&pairing->ours[ours]) == pairing->their_marks[theirs];
}

/* An address that both hosts have, as is common for a container bridge, cannot be used to get from
 * one to the other. */
static bool is_on_both_hosts(const rdmud_pairing_t *pairing, const rdmud_address_t *address)
{
    bool is_ours = false;
    bool is_theirs = false;
    for (int i = 0; i < pairing->our_count; i++) {
        is_ours |= 0 == memcmp(address->host, pairing->ours[i].address.host, sizeof(address->host));
    }
    for (int i = 0; i < pairing->their_count; i++) {
        is_theirs |= 0 == memcmp(address->host, pairing->theirs[i].host, sizeof(address->host));
    }
    return is_ours && is_theirs && RDMUD_FABRIC_INFINIBAND != address->fabric;
}

static int affinity(const rdmud_pairing_t *pairing, int ours, int theirs)
{
    const rdmud_address_t *local = &pairing->ours[ours].address;
    const rdmud_address_t *remote = &pairing->theirs[theirs];
    bool is_shared =
        pairing->same_stack || (pairing->same_host && RDMUD_FABRIC_UDP != local->fabric);
    if (!is_shared && (is_on_both_hosts(pairing, local) || is_on_both_hosts(pairing, remote))) {
        return 0;
    }
    return rdmud_address_affinity(local, remote, is_shared);
}

/* Scores a pair of ports; higher is better, and 0 rules the pair out. Affinity counts most. Next
 * come equal names, if they are wanted, and then sharing no port with an earlier pair, since that
 * port may be what has failed. */
static int merit(const search_t *search, int ours, int theirs)
{
    const rdmud_pairing_t *pairing = search->pairing;
    int sureness = search->affinities[ours][theirs];
    if (0 == sureness || search->is_udp != (RDMUD_FABRIC_UDP == pairing->theirs[theirs].fabric)) {
        return 0;
    }
    bool is_apart = 0 == ((search->our_taken >> ours | search->their_taken >> theirs) & 1);
    int rank = (ours + theirs) * RDMUD_MAX_PORTS + (pairing->we_lead ? ours : theirs);
    bool is_wanted = search->wants_namesakes && are_namesakes(pairing, ours, theirs);
    return (4 * sureness + 2 * is_wanted + is_apart) * 2 * RDMUD_MAX_PORTS * RDMUD_MAX_PORTS - rank;
}

/* Adds up to `most` pairs, best first. Two separate networks can look like one, and ranks on
 * different sockets list their ports in different orders. Ports with the same name are usually on
 * the same network, so the last pair is such a one if none before it is. */
static void add_pairs(rdmud_pairing_t *pairing, bool is_udp, int most)
{
    search_t search = {.pairing = pairing, .is_udp = is_udp};
    rdmud_pair_t pair = {.is_last_resort = 0 != pairing->count};
    for (int ours = 0; ours < pairing->our_count; ours++) {
        for (int theirs = 0; theirs < pairing->their_count; theirs++) {
            search.affinities[ours][theirs] = affinity(pairing, ours, theirs);
        }
    }
    bool has_namesakes = pair.is_last_resort;
    for (; most > 0; most--) {
        int best = 0;
        search.wants_namesakes = 1 == most && !has_namesakes;
        for (int ours = 0; ours < pairing->our_count; ours++) {
            for (int theirs = 0; theirs < pairing->their_count; theirs++) {
                if (merit(&search, ours, theirs) > best) {
                    best = merit(&search, ours, theirs);
                    pair.ours = ours;
                    pair.theirs = theirs;
                }
            }
        }
        if (0 == best) {
            return;
        }
        has_namesakes |= are_namesakes(pairing, pair.ours, pair.theirs);
        search.affinities[pair.ours][pair.theirs] = 0;
        search.our_taken |= 1U << pair.ours;
        search.their_taken |= 1U << pair.theirs;
        pairing->pairs[pairing->count++] = pair;
    }
}

static bool is_further_rail(const rdmud_pairing_t *pairing, const rdmud_pair_t *pair)
{
    const rdmud_pair_t *first = pairing->pairs;
    const rdmud_port_t *port = &pairing->ours[pair->ours];
    for (const rdmud_pair_t *other = first; other < pair; other++) {
        const char *interface = pairing->ours[other->ours].interface;
        if (other->ours == pair->ours || other->theirs == pair->theirs
            || ('\0' != interface[0] && 0 == strcmp(interface, port->interface))) {
            return false;
        }
    }
    return affinity(pairing, pair->ours, pair->theirs)
               == affinity(pairing, first->ours, first->theirs)
           && (uint64_t) port->megabits * SPEED_RATIO >= pairing->ours[first->ours].megabits;
}

void rdmud_pair_ports(rdmud_pairing_t *pairing)
{
    pairing->count = 0;
    add_pairs(pairing, false, RDMUD_MAX_PAIRS - LAST_RESORTS);
    add_pairs(pairing, true, 0 == pairing->count ? RDMUD_MAX_PAIRS : LAST_RESORTS);
    pairing->rail_count = RDMUD_MIN(pairing->count, 1);
    /* UDP within a host never reaches a cable, so striping it gains nothing. */
    bool may_stripe = 0 != pairing->count
                      && (!(pairing->same_host || pairing->same_stack)
                          || RDMUD_PORT_VERBS == pairing->ours[pairing->pairs->ours].kind);
    while (may_stripe && pairing->rail_count < pairing->count
           && is_further_rail(pairing, &pairing->pairs[pairing->rail_count])) {
        pairing->rail_count++;
    }
}
