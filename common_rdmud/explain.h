/* Telling the user what went wrong with a peer. The caller holds no lock. */
#ifndef RDMUD_EXPLAIN_H
#define RDMUD_EXPLAIN_H

#include "common_rdmud/context.h"
#include "core/rma.h"

/* RDMUD_EVENT_SILENT, or RDMUD_EVENT_UNREACHABLE, which ends the job. */
void rdmud_explain_event(rdmud_context_t *context, const rdmud_event_t *event);

/* Ends the job because of an operation that was denied or abandoned. */
void rdmud_explain_rma(const rdmud_context_t *context, const rdmud_peer_t *peer,
                       const rdmud_rma_t *rma);

#endif
