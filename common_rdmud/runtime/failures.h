/* Processes that fail while the job goes on. Open MPI alone decides who has failed. Such a peer
 * keeps its idle record, because Open MPI keeps the endpoint that points to it. */
#ifndef RDMUD_FAILURES_H
#define RDMUD_FAILURES_H

#include "core/engine.h"
#include "workarounds/common/ulfm.h"

/* Gives up whatever is under way with the process, in every context. When this returns, no engine
 * touches the program's memory on its behalf, nor does a GPU, and no adapter writes there. For that
 * it waits for SRD's reads and writes and for the GPU's copies, which cannot be recalled. The sends
 * and operations come back in events as usual. The caller holds no lock. */
void rdmud_failures_abandon(rdmud_name_t name);

/* The same, but it waits for no GPU copy, so the callback of one may call it. */
void rdmud_failures_abandon_in_engines(rdmud_name_t name);

static inline bool rdmud_has_failed(const rdmud_peer_t *peer)
{
    return RDMUD_UNLIKELY(0 != atomic_load_explicit(&rdmud_ulfm_failures, memory_order_relaxed))
           && rdmud_ulfm_has_failed(rdmud_peer_name(peer));
}

/* Call this after handing the engine work for a peer that may have failed before, or meanwhile. */
static inline void rdmud_abandon_if_failed(const rdmud_peer_t *peer)
{
    if (rdmud_has_failed(peer)) {
        rdmud_failures_abandon_in_engines(rdmud_peer_name(peer));
    }
}

#endif
