#include "ompi_config.h"

#include "common_rdmud/runtime/lifecycle.h"

#include "common_rdmud/diagnostics/explain.h"
#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/diagnostics/report.h"
#include "common_rdmud/diagnostics/statistics.h"
#include "common_rdmud/diagnostics/summary.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/helper_binding.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/ompi/selection.h"
#include "common_rdmud/ompi/typos.h"
#include "common_rdmud/runtime/bounce.h"
#include "common_rdmud/runtime/context_lifecycle.h"
#include "common_rdmud/runtime/departures.h"
#include "common_rdmud/runtime/device_pins.h"
#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/pins.h"
#include "core/engine.h"
#include "link/discovery/locality.h"
#include "link/trouble.h"
#include "workarounds/common/osc_locks.h"
#include "workarounds/common/osc_select.h"
#include "workarounds/common/release.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

static void reject_message(rdmud_context_t *context, const rdmud_event_t *event)
{
    (void) context;
    RDMUD_FATAL("unknown-tag", event->tag, (uint32_t) rdmud_peer_name(event->peer));
}

static const rdmud_client_t no_client = {.on_message = reject_message};

/* The ranks of a job get their settings from one launcher, so only rank 0 checks them. */
static void warn_of_typos(void)
{
    static bool has_looked;
    if (has_looked || 0 != OPAL_PROC_MY_NAME.vpid) {
        return;
    }
    has_looked = true;
    char *typos = rdmud_typos_describe();
    if (NULL != typos) {
        RDMUD_HELP("unknown-parameter", typos);
        free(typos);
    }
}

static bool open_ports(rdmud_transport_t *transport, rdmud_role_t role, bool named)
{
    warn_of_typos();
    rdmud_params_read(RDMUD_ROLE_MTL == role || rdmud_is_named_as_mtl() ? "mtl" : "btl");
    rdmud_summary_arrange();
    rdmud_trouble_watch(rdmud_tell_of_trouble);
    transport->asked = named || rdmud_params.link_was_set;
    transport->clients[RDMUD_ROLE_BTL] = transport->clients[RDMUD_ROLE_MTL] = no_client;
    if (sizeof(transport->key) != getrandom(&transport->key, sizeof(transport->key), 0)) {
        RDMUD_FATAL("cannot-start", "drawing a random key", strerror(errno));
    }
    rdmud_name_t self = rdmud_name_of(OPAL_PROC_MY_NAME);
    rdmud_open_ports_t *ports = &rdmud_main_context()->open;
    rdmud_ports_open(ports, self, transport->asked);
    if (0 == ports->count) {
        rdmud_locality_forget();
    }
    transport->context_count = 0 == ports->count ? 0 : rdmud_params.contexts;
    for (int i = 1; i < transport->context_count; i++) {
        transport->contexts[i].index = i;
        rdmud_ports_open_again(&transport->contexts[i].open, ports, self);
    }
    return 0 != transport->context_count;
}

static void open_shm(rdmud_context_t *context)
{
    size_t bytes = (size_t) 1 << (31 - __builtin_clz((unsigned) rdmud_params.shm_size));
    char why_not[RDMUD_TEXT_SIZE];
    context->has_shm = rdmud_shm_open(&context->shm, bytes, why_not);
    if (!context->has_shm) {
        RDMUD_HELP("no-shared-memory", why_not);
    } else if (0 != rdmud_params.single_copy) {
        rdmud_shm_allow_single_copy();
    }
}

bool rdmud_transport_open(rdmud_role_t role, const rdmud_client_t *client, bool named)
{
    rdmud_transport_t *transport = &rdmud_transport;
    if (0 == transport->context_count && !open_ports(transport, role, named)) {
        /* A record without addresses: Open MPI 5 would keep a peer waiting for a missing one. */
        (void) rdmud_directory_publish(transport->contexts, rdmud_params.contexts, 0);
        return false;
    }
    transport->clients[role] = *client;
    if (RDMUD_ROLE_MTL == role && 0 != rdmud_params.shm && 0 != opal_process_info.num_local_peers) {
        for (int i = 0; i < transport->context_count; i++) {
            open_shm(&transport->contexts[i]);
        }
    }
    rdmud_helper_binding_publish();
    /* Open MPI commits the modex only after both components have come here, so the second record
     * replaces the first. */
    if (OPAL_SUCCESS
        != rdmud_directory_publish(transport->contexts, transport->context_count, transport->key)) {
        RDMUD_FATAL("cannot-start", "publishing its addresses", "the launcher refused them");
    }
    return true;
}

static void start(rdmud_transport_t *transport)
{
    if (RDMUD_PROGRESS_AUTO != rdmud_params.progress) {
        (void) rdmud_lock_allow_bias(); /* otherwise the helper does this */
    }
    for (int i = 0; i < transport->context_count; i++) {
        rdmud_context_start(&transport->contexts[i], transport->key);
    }
    rdmud_locality_forget();
    rdmud_release_find();
    rdmud_osc_locks_reset();
    rdmud_osc_prepare(NULL != transport->clients[RDMUD_ROLE_BTL].on_sent);
    rdmud_pins_start(&rdmud_main_context()->open);
    for (int i = 0; i < transport->context_count; i++) {
        int error = RDMUD_PROGRESS_AUTO == rdmud_params.progress
                        ? rdmud_helper_start(&transport->contexts[i])
                        : 0;
        if (0 != error) {
            RDMUD_FATAL("cannot-start", "its helper thread (progress=manual does without)",
                        strerror(error));
        }
    }
    rdmud_helpers_bind(transport->contexts, transport->context_count);
}

void rdmud_transport_start(void)
{
    rdmud_transport_t *transport = &rdmud_transport;
    rdmud_lock(&transport->start_lock);
    if (!transport->has_started) {
        start(transport);
        transport->has_started = true;
    }
    rdmud_unlock(&transport->start_lock);
}

/* A link may resolve a route on another thread. While this function waits for that, it releases the
 * lock and keeps other traffic moving. */
static int connect_once(rdmud_context_t *context, const rdmud_contact_t *contact,
                        rdmud_peer_t **peer, const rdmud_link_t **link)
{
    struct timespec pause = {.tv_nsec = 50 * RDMUD_MICROSECOND};
    rdmud_lock(&context->lock);
    int error = 0;
    while (EINPROGRESS == (error = rdmud_engine_connect(context->engine, contact, peer))) {
        rdmud_unlock(&context->lock);
        (void) nanosleep(&pause, NULL);
        pause.tv_nsec = RDMUD_MIN(pause.tv_nsec + pause.tv_nsec / 4, (long) RDMUD_MILLISECOND);
        rdmud_lock(&context->lock);
        (void) rdmud_progress_without_delivery(context);
    }
    *link = 0 == error ? rdmud_peer_way(*peer).link : NULL;
    rdmud_unlock(&context->lock);
    return error;
}

/* On RoCE there is no route while either port is down, so such errors are retried until
 * contact_timeout. They are not retried if the user did not ask for rdmud, since another BTL may
 * reach the peer, nor once the wait for an earlier peer has failed. */
static int connect_with_retries(rdmud_context_t *context, const opal_proc_t *proc,
                                const rdmud_contact_t *contact, rdmud_peer_t **peer)
{
    static atomic_bool has_given_up;
    const struct timespec pause = {.tv_nsec = 100 * RDMUD_MILLISECOND};
    rdmud_time_t limit = rdmud_params.contact_timeout * RDMUD_SECOND;
    rdmud_time_t warning = rdmud_params.silence_warning * RDMUD_SECOND;
    for (rdmud_time_t start = rdmud_now();; (void) nanosleep(&pause, NULL)) {
        const rdmud_link_t *link = NULL;
        int error = connect_once(context, contact, peer, &link);
        if (NULL != link && rdmud_port_is_standby(&context->open, link)) {
            rdmud_explain_standby(proc, contact, link);
        }
        bool may_pass = ETIMEDOUT == error || EHOSTUNREACH == error || ENETUNREACH == error
                        || ENODATA == error || ENETDOWN == error;
        if (!may_pass || !rdmud_transport.asked || has_given_up) {
            return error;
        }
        rdmud_time_t waited = rdmud_now() - start;
        has_given_up = 0 != limit && waited > limit;
        if (0 != warning && waited > warning) {
            rdmud_explain_no_route(context, proc, contact->paths, error);
        }
    }
}

bool rdmud_transport_can_connect(rdmud_context_t *context, const opal_proc_t *proc)
{
    rdmud_contact_t contact;
    rdmud_peer_t *peer = NULL;
    const rdmud_link_t *link = NULL;
    return rdmud_directory_find(context, proc, false, &contact)
           && 0 == connect_once(context, &contact, &peer, &link);
}

rdmud_peer_t *rdmud_transport_connect(rdmud_context_t *context, const opal_proc_t *proc)
{
    rdmud_transport_t *transport = &rdmud_transport;
    if (!transport->asked && 0 != strcmp(rdmud_chosen_pml(), "ob1")) {
        return NULL;
    }
    rdmud_transport_start();
    rdmud_contact_t contact;
    if (!rdmud_directory_find(context, proc, transport->asked, &contact)) {
        return NULL;
    }
    rdmud_peer_t *peer = NULL;
    int error = connect_with_retries(context, proc, &contact, &peer);
    if (0 != error) {
        rdmud_explain_no_route(context, proc, contact.paths, error);
        return NULL;
    }
    return peer;
}

void rdmud_transport_close(rdmud_role_t role)
{
    rdmud_transport_t *transport = &rdmud_transport;
    transport->clients[role] = no_client;
    bool is_shared = NULL != transport->clients[RDMUD_ROLE_BTL].on_sent
                     || NULL != transport->clients[RDMUD_ROLE_MTL].on_sent;
    if (0 == transport->context_count || (is_shared && !transport->has_started)) {
        return;
    }
    rdmud_departures_stop();
    bool has_timed_out = transport->has_started
                         && rdmud_contexts_drain(transport->contexts, transport->context_count);
    /* After the usual fence every rank has finished its receives, and only acks can be missing. */
    rdmud_statistics_t statistics = rdmud_statistics();
    if (0 != statistics.abandoned_messages && !rdmud_finalize_had_fence()) {
        rdmud_explain_abandoned(statistics.abandoned_messages, has_timed_out);
    }
    if (0 != rdmud_params.report) {
        rdmud_report(&statistics);
    }
    rdmud_bounces_stop();
    rdmud_device_pins_stop();
    rdmud_pins_stop();
    for (; 0 != transport->context_count; transport->context_count--) {
        rdmud_context_close(&transport->contexts[transport->context_count - 1]);
    }
    rdmud_directory_close();
    rdmud_locality_forget();
    transport->has_started = false;
}
