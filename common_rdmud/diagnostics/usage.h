/* For report=2: which path and protocol carried which sizes. */
#ifndef RDMUD_USAGE_H
#define RDMUD_USAGE_H

#include "common_rdmud/ompi/params.h"

/* clang-format off */
#define RDMUD_PROTOCOLS(X) \
    X(EAGER, "eager") X(SYNCHRONOUS, "eager-synchronous") X(SINGLE_COPY, "single-copy") \
    X(CHUNKS, "pull") X(GET, "get") X(PUT, "put") X(ATOMIC, "atomic") \
    X(COPIED_FRAGMENT, "copied-fragment") X(FRAGMENT, "fragment")
/* clang-format on */

typedef enum rdmud_protocol {
#define RDMUD_PROTOCOL_CONSTANT(name, text) RDMUD_PROTOCOL_##name,
    RDMUD_PROTOCOLS(RDMUD_PROTOCOL_CONSTANT) RDMUD_PROTOCOL_COUNT
} rdmud_protocol_t;

struct rdmud_context;

static inline bool rdmud_usage_is_wanted(void)
{
    return RDMUD_UNLIKELY(rdmud_params.report > 1);
}

/* Counts one message or transfer. `peer` is NULL if it stayed within this host. The caller must not
 * hold the context's lock. */
void rdmud_usage_add(struct rdmud_context *context, const rdmud_peer_t *peer, bool is_self,
                     rdmud_protocol_t protocol, size_t length);

/* Prints a line for each path and protocol that was used, and forgets them. */
void rdmud_usage_report(void);

/* As rdmud_usage_add, but only if that is wanted. */
static inline void rdmud_usage_note(struct rdmud_context *context, const rdmud_peer_t *peer,
                                    bool is_self, rdmud_protocol_t protocol, size_t length)
{
    if (rdmud_usage_is_wanted()) {
        rdmud_usage_add(context, peer, is_self, protocol, length);
    }
}

#endif
