/* The types and limits that all parts of the engine's interface share. */
#ifndef RDMUD_TYPES_H
#define RDMUD_TYPES_H

#include "link/link.h"

/* Nanoseconds on a clock that never goes back. */
typedef uint64_t rdmud_time_t;
#define RDMUD_MICROSECOND UINT64_C(1000)
#define RDMUD_MILLISECOND UINT64_C(1000000)
#define RDMUD_SECOND UINT64_C(1000000000)
#define RDMUD_NEVER UINT64_MAX

enum {
    RDMUD_MAX_LINKS = 16,
    RDMUD_MAX_PATHS = 8, /* to one peer */
    RDMUD_UNKNOWN_PATH = RDMUD_MAX_PATHS,
    RDMUD_MAX_MESSAGE = 1 << 23, /* bytes */
    RDMUD_MAX_WINDOW = 8192,     /* packets */
    RDMUD_MAX_SEGMENT = 1 << 22, /* bytes of one part of a put or get; it must fit a message */
};

typedef struct rdmud_engine rdmud_engine_t;
typedef struct rdmud_peer rdmud_peer_t;

static inline bool rdmud_is_same_job(rdmud_name_t a, rdmud_name_t b)
{
    return a >> 32 == b >> 32;
}

#endif
