#include "ompi_config.h"

#include "common_rdmud/transport.h"

#include "common_rdmud/directory.h"
#include "common_rdmud/helper.h"
#include "common_rdmud/messages.h"
#include "common_rdmud/params.h"
#include "common_rdmud/pins.h"
#include "common_rdmud/selection.h"

#include "ompi/mca/pml/base/base.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/random.h>

rdmud_transport_t rdmud_transport;

static void reject_message(const rdmud_event_t *event)
{
    RDMUD_FATAL("unknown-tag", event->tag, (uint32_t) rdmud_peer_name(event->peer));
}

static const rdmud_client_t no_client = {.on_message = reject_message};

static bool open_ports(rdmud_transport_t *transport, rdmud_role_t role, bool named)
{
    rdmud_params_read(RDMUD_ROLE_MTL == role || rdmud_is_named_as_mtl() ? "mtl" : "btl");
    transport->asked = named || rdmud_params.link_was_set;
    transport->clients[RDMUD_ROLE_BTL] = transport->clients[RDMUD_ROLE_MTL] = no_client;
    if (sizeof(transport->key) != getrandom(&transport->key, sizeof(transport->key), 0)) {
        RDMUD_FATAL("cannot-start", "drawing a random key", strerror(errno));
    }
    rdmud_ports_open(&transport->open, rdmud_name_of(OPAL_PROC_MY_NAME), transport->asked);
    return 0 != transport->open.count;
}

static void open_shm(rdmud_transport_t *transport)
{
    size_t bytes = (size_t) 1 << (31 - __builtin_clz((unsigned) rdmud_params.shm_size));
    char why_not[RDMUD_TEXT_SIZE];
    transport->has_shm = rdmud_shm_open(&transport->shm, bytes, why_not);
    if (!transport->has_shm) {
        RDMUD_HELP("no-shared-memory", why_not);
    } else if (0 != rdmud_params.single_copy) {
        rdmud_shm_allow_single_copy();
    }
}

bool rdmud_transport_open(rdmud_role_t role, const rdmud_client_t *client, bool named)
{
    rdmud_transport_t *transport = &rdmud_transport;
    if (0 == transport->open.count && !open_ports(transport, role, named)) {
        return false;
    }
    transport->clients[role] = *client;
    if (RDMUD_ROLE_MTL == role && 0 != rdmud_params.shm && 0 != opal_process_info.num_local_peers) {
        open_shm(transport);
    }
    /* Nothing is committed before both components have come here, so the later record counts. */
    if (OPAL_SUCCESS
        != rdmud_directory_publish(&transport->open, transport->key,
                                   transport->has_shm ? &transport->shm.address : NULL)) {
        RDMUD_FATAL("cannot-start", "publishing its addresses", "the launcher refused them");
    }
    return true;
}

static void start(rdmud_transport_t *transport)
{
    const rdmud_params_t *params = &rdmud_params;
    bool has_helper = RDMUD_PROGRESS_AUTO == params->progress;
    transport->engine = rdmud_engine_create(&(rdmud_engine_config_t){
        .name = rdmud_name_of(OPAL_PROC_MY_NAME),
        .key = transport->key,
        .window = (uint32_t) params->window,
        .buffer_budget = (size_t) params->buffer_size,
        .pack_bursts = has_helper, /* else a burst's end could wait for the next MPI call */
        .min_timeout = params->min_timeout * RDMUD_MICROSECOND,
        .max_timeout = params->max_timeout * RDMUD_MILLISECOND,
        .contact_timeout = params->contact_timeout * RDMUD_SECOND,
        .silence_warning = params->silence_warning * RDMUD_SECOND,
        .finalize_timeout = params->finalize_timeout * RDMUD_MILLISECOND,
        .segment_size = (uint32_t) params->segment_size,
        .rc_max = (uint32_t) params->rc_max,
        .rc_threshold = (uint32_t) params->rc_threshold,
        .rc_half_life = params->rc_half_life * RDMUD_MILLISECOND});
    if (NULL == transport->engine) {
        RDMUD_FATAL("cannot-start", "creating its engine", strerror(ENOMEM));
    }
    for (int i = 0; i < transport->open.count; i++) {
        char text[RDMUD_TEXT_SIZE];
        if (!rdmud_link_start(transport->open.links[i], text)) {
            RDMUD_FATAL("cannot-start", transport->open.ports[i].name, text);
        }
        rdmud_link_describe(transport->open.links[i], text);
        rdmud_log(RDMUD_LOG_PORTS, "started %s: %s", transport->open.ports[i].name, text);
        rdmud_engine_add_link(transport->engine, transport->open.links[i]);
    }
    rdmud_pins_start(&transport->open);
    int error = has_helper ? rdmud_helper_start() : 0;
    if (0 != error) {
        RDMUD_FATAL("cannot-start", "its helper thread (progress=manual does without)",
                    strerror(error));
    }
}

void rdmud_transport_start(void)
{
    rdmud_transport_t *transport = &rdmud_transport;
    rdmud_lock(&transport->lock);
    if (NULL == transport->engine) {
        start(transport);
    }
    rdmud_unlock(&transport->lock);
}

rdmud_peer_t *rdmud_transport_connect(const opal_proc_t *proc)
{
    rdmud_transport_t *transport = &rdmud_transport;
    if (!transport->asked
        && 0 != strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "ob1")) {
        return NULL;
    }
    rdmud_transport_start();
    rdmud_contact_t contact;
    if (!rdmud_directory_find(&transport->open, proc, transport->asked, &contact)) {
        return NULL;
    }
    rdmud_peer_t *peer = NULL;
    rdmud_lock(&transport->lock);
    int error = rdmud_engine_connect(transport->engine, &contact, &peer);
    rdmud_unlock(&transport->lock);
    if (0 != error) {
        rdmud_path_text_t path;
        rdmud_directory_describe(&transport->open, contact.name, &path);
        RDMUD_HELP("no-route", path.local, path.remote_host, proc->proc_name.vpid, path.remote,
                   strerror(error));
        return NULL;
    }
    return peer;
}

void rdmud_transport_explain(const rdmud_event_t *event)
{
    rdmud_name_t name = rdmud_peer_name(event->peer);
    rdmud_path_text_t path;
    rdmud_directory_describe(&rdmud_transport.open, name, &path);
    if (RDMUD_EVENT_UNREACHABLE == event->kind) {
        RDMUD_FATAL("no-answer", path.local, path.remote_host, (uint32_t) name, path.remote,
                    rdmud_params.contact_timeout);
    }
    RDMUD_HELP("silent-peer", path.local, path.remote_host, (uint32_t) name, path.remote,
               rdmud_params.silence_warning);
}

void rdmud_transport_explain_rma(const rdmud_peer_t *peer, const rdmud_rma_t *rma)
{
    rdmud_name_t name = rdmud_peer_name(peer);
    rdmud_path_text_t path;
    rdmud_directory_describe(&rdmud_transport.open, name, &path);
    RDMUD_FATAL(RDMUD_RMA_DENIED == rma->status ? "access-denied" : "target-left", path.remote_host,
                (uint32_t) name, (unsigned long) rma->length, (unsigned long) rma->remote);
}

/* The layers above are gone, so what still comes is acknowledged and dropped. */
static void drain(rdmud_engine_t *engine)
{
    if (!rdmud_finalize_had_fence()) {
        rdmud_engine_be_patient(engine);
    }
    rdmud_engine_begin_close(engine, rdmud_now());
    int arrivals = 0;
    do {
        arrivals = rdmud_engine_poll(engine, true, rdmud_now());
        rdmud_event_t event;
        while (rdmud_engine_next_event(engine, &event)) {
            rdmud_engine_finish_event(engine, &event);
        }
        rdmud_engine_flush(engine, rdmud_now());
        if (0 == arrivals) {
            (void) sched_yield();
        }
    } while (!rdmud_engine_drained(engine));
    rdmud_engine_leave(engine, rdmud_now());
}

void rdmud_transport_close(rdmud_role_t role)
{
    rdmud_transport_t *transport = &rdmud_transport;
    transport->clients[role] = no_client;
    bool is_shared = NULL != transport->clients[RDMUD_ROLE_BTL].on_sent
                     || NULL != transport->clients[RDMUD_ROLE_MTL].on_sent;
    if (0 == transport->open.count || (is_shared && NULL == transport->engine)) {
        return;
    }
    rdmud_counters_t counters = {0};
    if (NULL != transport->engine) {
        rdmud_helper_stop();
        drain(transport->engine);
        counters = *rdmud_engine_counters(transport->engine);
        rdmud_engine_destroy(transport->engine);
        rdmud_pins_stop();
    }
    /* After the usual fence every rank has finished its receives, and only acks can be missing. */
    if (0 != counters.abandoned_messages && !rdmud_finalize_had_fence()) {
        RDMUD_HELP("abandoned", (unsigned long) counters.abandoned_messages,
                   rdmud_params.finalize_timeout);
    }
    if (0 != rdmud_params.report) {
        rdmud_report(&transport->open, &counters, &transport->tally);
    }
    if (transport->has_shm) {
        rdmud_shm_close(&transport->shm);
    }
    rdmud_directory_forget();
    rdmud_ports_close(&transport->open);
    memset(transport, 0, sizeof(*transport));
}
