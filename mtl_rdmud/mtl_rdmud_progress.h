/* Hands each arriving message to the file that handles its kind: on the program's threads when they
 * poll, and on the helper thread while they are outside MPI. These functions take the locks
 * themselves. */
#ifndef MTL_RDMUD_PROGRESS_H
#define MTL_RDMUD_PROGRESS_H

#include "mtl_rdmud/mtl_rdmud.h"

extern const rdmud_client_t mtl_client;

/* The callback for opal_progress. */
int mtl_progress(void);

/* Polls the engine of one context, and does what the helper has left there. */
int mtl_progress_network(mtl_context_t *context);

/* The helper's visit, as common_rdmud/runtime/assist.h describes it. */
bool mtl_progress_as_helper(rdmud_context_t *base);

#endif
