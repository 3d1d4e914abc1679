#include "common_rdmud/explain.h"

#include "common_rdmud/directory.h"
#include "common_rdmud/messages.h"
#include "common_rdmud/params.h"

void rdmud_explain_event(rdmud_context_t *context, const rdmud_event_t *event)
{
    rdmud_name_t name = rdmud_peer_name(event->peer);
    rdmud_path_text_t path;
    rdmud_directory_describe(context, name, &path);
    if (RDMUD_EVENT_UNREACHABLE == event->kind) {
        RDMUD_FATAL("no-answer", path.local, path.remote_host, (uint32_t) name, path.remote,
                    rdmud_params.contact_timeout);
    }
    RDMUD_HELP("silent-peer", path.local, path.remote_host, (uint32_t) name, path.remote,
               rdmud_params.silence_warning);
}

void rdmud_explain_rma(const rdmud_context_t *context, const rdmud_peer_t *peer,
                       const rdmud_rma_t *rma)
{
    rdmud_name_t name = rdmud_peer_name(peer);
    rdmud_path_text_t path;
    rdmud_directory_describe(context, name, &path);
    RDMUD_FATAL(RDMUD_RMA_DENIED == rma->status ? "access-denied" : "target-left", path.remote_host,
                (uint32_t) name, (unsigned long) rma->length, (unsigned long) rma->remote);
}
