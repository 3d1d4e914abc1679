/* Puts and gets whose local memory lies on a GPU. The adapter moves the data if that memory is
 * pinned. Otherwise, and if the adapter fails, it passes chunk by chunk through bounce buffers. */
#ifndef RDMUD_STAGING_H
#define RDMUD_STAGING_H

#include "common_rdmud/runtime/operation.h"

typedef struct rdmud_staged {
    rdmud_operation_t operation; /* the whole of it */

    /* Only staging.c uses the fields below. */
    void (*on_done)(rdmud_operation_t *operation);
    struct rdmud_staged *next;
    uint64_t started; /* bytes */
    uint64_t finished;
} rdmud_staged_t;

/* As rdmud_operate, for a put or get of at least one byte, but it never refuses. Only the program's
 * threads may call it, and only they finish the operation. */
void rdmud_operate_on_device(rdmud_staged_t *staged);

#endif
