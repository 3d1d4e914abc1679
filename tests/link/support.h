/* What the link tests share: settings, a pair of links, and datagrams that can be verified. */
#ifndef RDMUD_TESTS_LINK_SUPPORT_H
#define RDMUD_TESTS_LINK_SUPPORT_H

#include "link/address.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define COUNT_OF(array) ((int) (sizeof(array) / sizeof(*(array))))
#define assert_contains(text, part)                          \
    do {                                                     \
        if (NULL == strstr(text, part)) {                    \
            fail_msg("\"%s\" is not in \"%s\"", part, text); \
        }                                                    \
    } while (0)

/* The two ends belong to different jobs. */
#define SENDER_NAME UINT64_C(0x9234567800000001)
#define RECEIVER_NAME UINT64_C(0x0badcafe00000002)

enum {
    EXIT_SKIPPED = 77,
    LINK_WAIT_SECONDS = 20,
};

typedef struct pair {
    rdmud_link_t *sender;
    rdmud_link_t *receiver;
    rdmud_route_t route; /* from sender to receiver */
} pair_t;

rdmud_link_settings_t default_settings(const char *include);

void parse_host(const char *text, uint8_t *host);

/* The best port of a kind. */
rdmud_port_t first_port(rdmud_port_kind_t kind, const rdmud_link_settings_t *settings);

/* Opens and starts a link on the best port. */
rdmud_link_t *start_link(rdmud_port_kind_t kind, const rdmud_link_settings_t *settings);

/* Each end takes the best port that its own settings select. */
pair_t start_pair(rdmud_port_kind_t kind, rdmud_link_settings_t sender,
                  rdmud_link_settings_t receiver);
void close_pair(pair_t *pair);

/* The number after "key=" in the link's description. */
long described(const rdmud_link_t *link, const char *key);

/* Offers `count` datagrams in one call and returns how many were taken. Their bytes follow from
 * their numbers, which start at `first`, and are overwritten as soon as the call returns. */
int offer(rdmud_link_t *link, const rdmud_route_t *route, int first, const uint32_t *lengths,
          int count, uint32_t piece_count);

/* Offers one datagram of one piece. */
int offer_one(pair_t *pair, int number, uint32_t length);

/* Memory that is pinned through a link, with room for RDMUD_MAX_BATCH datagrams. */
typedef struct source {
    rdmud_link_t *link;
    uint8_t *bytes;
    rdmud_pin_t pin;
} source_t;

source_t pin_for_gathers(rdmud_link_t *link);
void unpin_and_free(source_t *memory);

/* Like `offer` for equal datagrams, whose last `tail` bytes lie in `memory` and stay there. */
int offer_pinned(pair_t *pair, const source_t *memory, int count, uint32_t length, uint32_t tail,
                 uint32_t piece_count);

/* Polls until those datagrams have arrived, in order and intact. Returns the number of arrivals. */
int expect(rdmud_link_t *link, int first, const uint32_t *lengths, int count);

/* Sends them all, polling the sender when it is full, and expects each as it is taken. */
void transfer(pair_t *pair, const uint32_t *lengths, int count, uint32_t piece_count);

/* Polls until there is an arrival, which must be the only one, and leaves it on loan. */
rdmud_arrival_t *borrow(rdmud_link_t *link);

/* Polls a link at which no datagram may be waiting. */
void poll_nothing(rdmud_link_t *link);

/* RDMUD_MAX_BATCH copies of `length`, valid until the next call. */
uint32_t *equal_lengths(uint32_t length);

/* Checks the bytes of datagram `number`. */
void verify(const uint8_t *bytes, int number, uint32_t length);

/* The best verbs port, and another that it reaches; the same one if there is no other.
 * Returns false, having printed why, if there is none. */
bool find_verbs_ports(rdmud_port_t *near_port, rdmud_port_t *far_port);

/* For the rest of the process, root's exemption included. So the cases that use it come last. */
void limit_memlock(size_t soft, size_t hard);

/* What link.h promises of every link. */
void check_every_size(pair_t *pair);
void check_mixed_batches(pair_t *pair);
void check_gathers(pair_t *pair); /* only if the link can pin */
void check_route_back(pair_t *pair);
void check_loans(pair_t *pair, int count);
void check_arm(pair_t *pair);

/* A link reports ECN's mark, and takes no other traffic class for it. The senders set the mark
 * themselves, in place of a switch. */
void check_marks(pair_t (*start)(rdmud_link_settings_t), rdmud_link_settings_t settings);

#endif
