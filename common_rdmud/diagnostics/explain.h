/* Telling the user what went wrong with a peer. The caller holds no lock. */
#ifndef RDMUD_EXPLAIN_H
#define RDMUD_EXPLAIN_H

#include "common_rdmud/ompi/compat.h"
#include "common_rdmud/runtime/context.h"
#include "core/engine.h"

/* Explains an event that reports a change in a peer or its path. RDMUD_EVENT_UNREACHABLE and
 * RDMUD_EVENT_TIMED_OUT end the job, unless this process is being debugged or the job outlives
 * failures. */
void rdmud_explain_event(rdmud_context_t *context, const rdmud_event_t *event);

/* Warns that the first path taken to the process is `link`, a UDP link that was on standby. */
void rdmud_explain_standby(const opal_proc_t *proc, const rdmud_contact_t *contact,
                           const rdmud_link_t *link);

/* Warns of the messages that finalize gave up on. If it waited for `silence_timeout`, this ends the
 * job as RDMUD_EVENT_TIMED_OUT does, since their receiver would wait for ever. */
void rdmud_explain_abandoned(uint64_t messages, bool has_timed_out);

void rdmud_explain_no_route(const rdmud_context_t *context, const opal_proc_t *proc,
                            const rdmud_candidate_t *path, int error);

/* Ends the job because of an operation that was denied or abandoned. */
void rdmud_explain_rma(rdmud_context_t *context, const rdmud_peer_t *peer, const rdmud_rma_t *rma);

#endif
