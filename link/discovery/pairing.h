/* Decides which of our ports to try with which of a peer's, and in what order. */
#ifndef RDMUD_DISCOVERY_PAIRING_H
#define RDMUD_DISCOVERY_PAIRING_H

#include "link/port.h"

enum {
    RDMUD_MAX_PAIRS = 8,
    RDMUD_MAX_PORTS = 16, /* on either side */
};

typedef struct rdmud_pair {
    int ours;
    int theirs;
    bool is_last_resort; /* a UDP pair, used only if the verbs pairs fail */
} rdmud_pair_t;

typedef struct rdmud_pairing {
    /* The ports of each side, best first. */
    const rdmud_port_t *ours;
    int our_count;
    const rdmud_address_t *theirs;
    int their_count;
    const uint8_t *their_marks; /* rdmud_port_mark of each of their ports */
    bool same_host;             /* the two may share an adapter, even from different containers */
    bool same_stack;            /* the two share a network namespace, and so every IP address */
    bool we_lead;               /* true on one side, whose preference breaks ties */

    /* The result. Both sides arrive at the same order. */
    rdmud_pair_t pairs[RDMUD_MAX_PAIRS];
    int count;
    int rail_count; /* this many at the front share no port, and are about equally good */
} rdmud_pairing_t;

/* Names a network stack: one network namespace of one running kernel. Published to other processes
 * byte for byte. */
typedef struct rdmud_stack {
    char boot_id[32];
    uint64_t namespace_inode; /* 0 if /proc does not tell */
} rdmud_stack_t;

/* The stack that the calling thread's sockets belong to. */
rdmud_stack_t rdmud_own_stack(void);

/* `are_neighbours` tells that Open MPI puts both processes on one host. It is also the answer
 * unless both stacks are known. */
bool rdmud_is_same_stack(const rdmud_stack_t *a, const rdmud_stack_t *b, bool are_neighbours);

/* Returns a one-byte hash of the port's name, for peers to compare. Names that differ in one
 * character have different hashes. */
uint8_t rdmud_port_mark(const rdmud_port_t *port);

void rdmud_pair_ports(rdmud_pairing_t *pairing);

#endif
