#include "common_rdmud/diagnostics/explain.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/params.h"
#include "core/engine.h"
#include "workarounds/common/ulfm.h"

#include <stdio.h>

/* Both ends of the path to a peer. */
typedef struct path_text {
    char local[2 * RDMUD_TEXT_SIZE];
    char host[RDMUD_TEXT_SIZE];
    char remote[RDMUD_TEXT_SIZE];
    uint32_t rank;
    int other_paths;
} path_text_t;

static void describe_local(const rdmud_context_t *context, const rdmud_link_t *link, uint32_t mtu,
                           path_text_t *text)
{
    char address[RDMUD_TEXT_SIZE];
    rdmud_address_print(&link->address, address);
    (void) snprintf(text->local, sizeof(text->local), "%s, %s, MTU %u%s%s",
                    rdmud_port_of(&context->open, link)->name, address, mtu,
                    0 == link->last_error ? "" : "; its latest error: ",
                    0 == link->last_error ? "" : strerror(link->last_error));
}

static path_text_t describe_near_end(rdmud_context_t *context, const rdmud_peer_t *peer,
                                     rdmud_peer_view_t *view)
{
    path_text_t text = {.host = "unknown", .remote = "unknown"};
    rdmud_lock(&context->lock);
    *view = rdmud_peer_view(context->engine, peer);
    describe_local(context, view->way.link, view->way.mtu, &text);
    rdmud_unlock(&context->lock);
    text.rank = (uint32_t) view->name;
    return text;
}

/* Fetches the peer's record and pairs the ports again, so it is only for what will be printed. */
static void describe_far_end(const rdmud_context_t *context, const rdmud_peer_view_t *view,
                             path_text_t *text)
{
    const opal_proc_t *proc = rdmud_proc_of(view->name);
    if (NULL == proc) {
        return;
    }
    rdmud_host_name(proc, text->host, sizeof(text->host));
    rdmud_contact_t contact;
    if (rdmud_directory_find(context, proc, false, &contact)) {
        text->other_paths = contact.path_count - 1;
        if (view->way.path < contact.path_count) {
            rdmud_address_print(&contact.paths[view->way.path].address, text->remote);
        }
    }
}

/* If this process is being debugged, its peers probably are too, and may be stopped at a
 * breakpoint. */
static bool is_being_debugged(void)
{
    static const char key[] = "TracerPid:";
    char line[RDMUD_TEXT_SIZE];
    bool is_traced = false;
    FILE *status = fopen("/proc/self/status", "re");
    while (NULL != status && NULL != fgets(line, sizeof(line), status)) {
        is_traced |=
            0 == strncmp(line, key, strlen(key)) && 0 != strtol(line + strlen(key), NULL, 10);
    }
    if (NULL != status) {
        (void) fclose(status);
    }
    return is_traced;
}

/* In a job that outlives failures, a silent peer may be one whose death is yet to be announced. */
static bool may_end_job(void)
{
    return !rdmud_ulfm_is_on() && !is_being_debugged();
}

static void explain_silence(const path_text_t *path, const rdmud_peer_view_t *view, int seconds)
{
    RDMUD_HELP("silent-peer", path->local, path->host, path->rank, path->remote, seconds,
               (unsigned long) view->waiting_messages, (unsigned long) view->waiting_bytes,
               (unsigned long) view->waiting_accesses);
}

static void explain_timeout(const path_text_t *path, const rdmud_peer_view_t *view)
{
    if (!may_end_job()) {
        explain_silence(path, view, rdmud_params.silence_timeout);
        return;
    }
    RDMUD_FATAL("silent-too-long", path->local, path->host, path->rank, path->remote,
                path->other_paths, rdmud_params.silence_timeout);
}

void rdmud_explain_event(rdmud_context_t *context, const rdmud_event_t *event)
{
    rdmud_peer_view_t view;
    path_text_t path = describe_near_end(context, event->peer, &view);
    if (RDMUD_EVENT_MOVED == event->kind) {
        rdmud_log(RDMUD_LOG_PORTS, "rank %u is now reached through %s", path.rank, path.local);
        if (!rdmud_port_is_standby(&context->open, view.way.link)) {
            return;
        }
    }
    describe_far_end(context, &view, &path);
    if (RDMUD_EVENT_MOVED == event->kind) {
        RDMUD_HELP("udp-to-peer", path.host, path.rank, "no pair of verbs ports answers");
    } else if (RDMUD_EVENT_NARROWED == event->kind) {
        RDMUD_HELP("narrow-path", path.local, path.host, path.rank, path.remote);
    } else if (RDMUD_EVENT_SILENT == event->kind) {
        explain_silence(&path, &view, rdmud_params.silence_warning);
    } else if (RDMUD_EVENT_TIMED_OUT == event->kind) {
        explain_timeout(&path, &view);
    } else if (view.has_answered) {
        rdmud_log(RDMUD_LOG_PORTS, "rank %u answered only after contact_timeout", path.rank);
    } else if (!may_end_job()) {
        explain_silence(&path, &view, rdmud_params.contact_timeout);
    } else {
        RDMUD_FATAL("no-answer", path.local, path.host, path.rank, path.remote, path.other_paths,
                    rdmud_params.contact_timeout);
    }
}

void rdmud_explain_standby(const opal_proc_t *proc, const rdmud_contact_t *contact,
                           const rdmud_link_t *link)
{
    char host[RDMUD_TEXT_SIZE];
    rdmud_host_name(proc, host, sizeof(host));
    RDMUD_HELP("udp-to-peer", host, proc->proc_name.vpid,
               link == contact->paths->link ? "it has no verbs port that matches one of ours"
                                            : "there is no route between the verbs ports");
}

void rdmud_explain_abandoned(uint64_t messages, bool has_timed_out)
{
    if (has_timed_out && may_end_job()) {
        RDMUD_FATAL("silent-in-finalize", (unsigned long) messages, rdmud_params.silence_timeout);
    }
    RDMUD_HELP("abandoned", (unsigned long) messages);
}

void rdmud_explain_no_route(const rdmud_context_t *context, const opal_proc_t *proc,
                            const rdmud_candidate_t *path, int error)
{
    path_text_t text;
    describe_local(context, path->link, RDMUD_MIN(path->link->address.mtu, path->address.mtu),
                   &text);
    rdmud_host_name(proc, text.host, sizeof(text.host));
    rdmud_address_print(&path->address, text.remote);
    RDMUD_HELP("no-route", text.local, text.host, proc->proc_name.vpid, text.remote,
               strerror(error));
}

void rdmud_explain_rma(rdmud_context_t *context, const rdmud_peer_t *peer, const rdmud_rma_t *rma)
{
    rdmud_peer_view_t view;
    path_text_t path = describe_near_end(context, peer, &view);
    describe_far_end(context, &view, &path);
    RDMUD_FATAL(RDMUD_RMA_DENIED == rma->status ? "access-denied" : "target-left", path.host,
                path.rank, (unsigned long) rma->length, (unsigned long) rma->remote);
}
