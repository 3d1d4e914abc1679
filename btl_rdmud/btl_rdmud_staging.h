/* Puts and gets whose local memory lies on a GPU. They pass chunk by chunk through a fixed pool of
 * host buffers, for which they take turns. */
#ifndef BTL_RDMUD_STAGING_H
#define BTL_RDMUD_STAGING_H

#include "btl_rdmud/btl_rdmud.h"

typedef struct mca_btl_rdmud_staged {
    rdmud_operation_t operation; /* The whole operation. The engine sees only its chunks. */

    /* Only the staging code uses the fields below. */
    struct mca_btl_rdmud_staged *next;
    uint64_t started; /* bytes */
    uint64_t finished;
} mca_btl_rdmud_staged_t;

/* As rdmud_operate, for a put or get of at least one byte, but it never refuses. Only the program's
 * threads may call it, and with no lock held. */
void mca_btl_rdmud_stage(mca_btl_rdmud_staged_t *staged);

#endif
