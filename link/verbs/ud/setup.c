#include "link/verbs/ud/setup.h"

#include "link/address.h"
#include "link/rc.h"
#include "link/text.h"
#include "link/trouble.h"
#include "link/verbs/follow.h"
#include "link/verbs/memlock.h"
#include "link/verbs/pin.h"
#include "link/verbs/rc/cm_direct.h"
#include "link/verbs/rc/port.h"
#include "link/verbs/ud/datapath.h"
#include "link/verbs/ud/queues.h"
#include "link/verbs/ud/srd.h"

#include <endian.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    QKEY_MASK = 0x7fffffff, /* a Q_Key with the top bit set needs privilege */
    CLOSE_MILLISECONDS = 250,
};

_Static_assert(sizeof(rdmud_ud_route_t) <= sizeof(rdmud_route_t), "a route holds a UD route");
_Static_assert(RDMUD_GRH_SIZE + RDMUD_HOST_SIZE <= RDMUD_BUFFER_ALIGNMENT,
               "a buffer holds any preamble before its aligned payload");

/* Each MPI job has its own Q_Key, which keeps out packets meant for an earlier job that had our QP
 * number. */
static uint32_t qkey_of(const rdmud_ud_t *ud, rdmud_name_t name)
{
    uint32_t job = (uint32_t) (name >> 32);
    return (RDMUD_AUTO == ud->configured_qkey ? job : (uint32_t) ud->configured_qkey) & QKEY_MASK;
}

static void set_route(rdmud_route_t *route, rdmud_ah_ref_t ah, uint32_t qp_number, uint32_t qkey)
{
    const rdmud_ud_route_t contents = {ah, qp_number, qkey};
    memset(route, 0, sizeof(*route));
    memcpy(route, &contents, sizeof(contents));
}

/* True if the device has reported a fault since the last call. Every link on the device sees every
 * fault, so it may not be ours. */
static bool may_have_failed(rdmud_ud_t *ud)
{
    rdmud_adapter_t *adapter = ud->device.adapter;
    bool of_qp = rdmud_count_has_moved(&adapter->qp_faults, &ud->qp_faults_seen);
    return rdmud_count_has_moved(&adapter->shared_faults, &ud->shared_faults_seen) || of_qp;
}

static void sweep_handles(rdmud_ud_t *ud)
{
    rdmud_ah_cache_sweep(&ud->ah_cache,
                         ud->device.srd.is_present ? rdmud_srd_oldest_request(ud) : ud->retired);
}

static void ud_tend(rdmud_link_t *link)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    int outage_before = ud->device.outage;
    unsigned changes = rdmud_device_follow(&ud->device);
    if (0 != (changes & RDMUD_NEW_GID_ENTRY)) {
        rdmud_ah_cache_invalidate(&ud->ah_cache, ud->sent);
    }
    /* Only a reset can change a QP's P_Key index. */
    ud->stopped |= 0 != (changes & RDMUD_NEW_PKEY_INDEX);
    if (may_have_failed(ud) || ud->stopped) {
        rdmud_ud_revive(ud);
    }
    if (!ud->stopped && 0 == ud->posted_count && NULL != ud->idle) {
        rdmud_ud_repost(ud);
    }
    if (0 != ud->device.outage || 0 != outage_before) {
        link->last_error = ud->device.outage;
    }
    sweep_handles(ud);
    if (NULL != link->rc) {
        link->rc->link.ops->tend(&link->rc->link);
    }
}

/* Our GID's index may have changed while the link was idle, when nobody calls `tend`. Catches up,
 * and returns true if it did change. */
static bool has_new_index(rdmud_ud_t *ud)
{
    uint8_t before = ud->device.path.grh.sgid_index;
    ud_tend(&ud->link);
    return before != ud->device.path.grh.sgid_index;
}

static int ud_route_to(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    if (address->fabric != link->address.fabric
        || rdmud_address_is_srd(address) != ud->device.srd.is_present
        || rdmud_host_is_ipv4(address->host) != rdmud_host_is_ipv4(link->address.host)) {
        return EAFNOSUPPORT;
    }
    rdmud_ah_ref_t ah = NULL;
    int error = rdmud_ah_for_address(&ud->ah_cache, address, &ah);
    if (0 != error && EINPROGRESS != error && has_new_index(ud)) {
        error = rdmud_ah_for_address(&ud->ah_cache, address, &ah);
    }
    if (0 == error) {
        set_route(route, ah, address->port, address->qkey);
    }
    return error;
}

/* Returns the `port` of the sender's address. One that has more than 16 bits is also sent as
 * immediate data, because bnxt_re garbles the rest of a QP number and SRD adds to it. */
static uint32_t source_of(const rdmud_ud_t *ud, const struct ibv_wc *completion)
{
    uint32_t claimed = be32toh(completion->imm_data);
    bool is_borne_out = 0 != (completion->wc_flags & IBV_WC_WITH_IMM)
                        && (uint16_t) claimed == (uint16_t) completion->src_qp
                        && (claimed <= RDMUD_LAST_QP_NUMBER || ud->device.srd.is_present);
    return is_borne_out ? claimed : completion->src_qp;
}

static int ud_route_back(rdmud_link_t *link, const rdmud_arrival_t *arrival, rdmud_name_t sender,
                         rdmud_route_t *route)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    const rdmud_ud_slot_t *slot = RDMUD_CONTAINER_OF(arrival, rdmud_ud_slot_t, arrival);
    rdmud_ah_ref_t ah = NULL;
    const void *preamble = arrival->data - ud->sgid_size - RDMUD_GRH_SIZE;
    int error = rdmud_ah_for_source(&ud->ah_cache, &slot->completion, preamble, &ah);
    if (0 != error && has_new_index(ud)) {
        error = rdmud_ah_for_source(&ud->ah_cache, &slot->completion, preamble, &ah);
    }
    if (0 == error) {
        set_route(route, ah, source_of(ud, &slot->completion), qkey_of(ud, sender));
    } else if (ENOMEM == error) {
        rdmud_trouble(RDMUD_TROUBLE_MEMORY, error);
    }
    return error;
}

static void ud_keep(rdmud_link_t *link, const rdmud_route_t *route)
{
    (void) link;
    rdmud_ah_keep(rdmud_ud_route_of(route).ah);
}

static void ud_prune(rdmud_link_t *link)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    rdmud_ah_cache_prune(&ud->ah_cache, ud->sent);
    sweep_handles(ud);
}

static int ud_pin(rdmud_link_t *link, void *base, size_t length, unsigned access, rdmud_pin_t *pin)
{
    return rdmud_verbs_pin(&rdmud_ud_of(link)->device, base, length, access, pin);
}

/* Unsignalled sends give no completion, so to learn that they have left we follow them with a
 * signalled send to ourselves. Returns false if this must be tried again after a poll. */
static bool send_marker(rdmud_ud_t *ud, const rdmud_route_t *self)
{
    static const uint8_t byte = 0;
    const rdmud_datagram_t marker = {.length = 1, .piece_count = 1, .pieces = {{&byte, 1}}};
    uint32_t signal_mask = ud->signal_mask;
    ud->signal_mask = 0;
    int taken = rdmud_ud_send(&ud->link, self, &marker, 1);
    ud->signal_mask = signal_mask;
    return 1 == taken;
}

static void let_sends_leave(rdmud_ud_t *ud)
{
    rdmud_route_t self;
    uint64_t last = ud->sent;
    bool needs_marker = ud->retired < last && 0 != (last & ud->signal_mask)
                        && 0 == ud_route_to(&ud->link, &ud->link.address, &self);
    int64_t deadline = rdmud_milliseconds_now() + CLOSE_MILLISECONDS;
    while (ud->retired < last && rdmud_milliseconds_now() < deadline) {
        needs_marker = needs_marker && !send_marker(ud, &self);
        rdmud_arrival_t *ignored[RDMUD_MAX_POLL];
        for (int i = ud->link.ops->poll(&ud->link, ignored); i > 0; i--) {
            ud->link.ops->release(&ud->link, ignored[i - 1]);
        }
        sched_yield();
    }
}

static void ud_close(rdmud_link_t *link)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    rdmud_rc_detach(link);
    link->rc = NULL;
    rdmud_ah_cache_stop_threads(&ud->ah_cache);
    let_sends_leave(ud);
    rdmud_ud_destroy_queues(ud);
    rdmud_ah_cache_destroy(&ud->ah_cache);
    rdmud_device_free_buffers(ud->region);
    rdmud_device_close(&ud->device);
    free(ud->slots);
    free(ud->finished);
    free(ud->srd.requests);
    free(ud);
}

/* The operations that do not depend on the type of the QP. */
#define SHARED_OPS                                                                              \
    .route_to = ud_route_to, .route_back = ud_route_back, .arm = rdmud_ud_arm, .tend = ud_tend, \
    .keep = ud_keep, .prune = ud_prune, .pin = ud_pin, .unpin = rdmud_verbs_unpin,              \
    .close = ud_close

static const rdmud_link_ops_t ud_ops = {
    .send = rdmud_ud_send,
    .send_one = rdmud_ud_send_one,
    .poll = rdmud_ud_poll,
    .release = rdmud_ud_release,
    .is_marked = rdmud_ud_is_marked,
    SHARED_OPS,
};

static const rdmud_link_ops_t srd_ops = {
    .send = rdmud_srd_send,
    .poll = rdmud_srd_poll,
    .release = rdmud_srd_release,
    SHARED_OPS,
};

/* SRD leaves no room for a GRH in a receive buffer. */
static void become_srd(rdmud_ud_t *ud, const rdmud_port_t *port)
{
    ud->link.ops = &srd_ops;
    ud->link.is_reliable = true;
    ud->link.address.port |= RDMUD_SRD_MARK | (uint32_t) port->link_index << RDMUD_SRD_INDEX_SHIFT;
    ud->preamble_size = ud->sgid_size;
    ud->device.ud_gathers = false;
}

/* Sets the limits that follow from the queue depths. */
static void derive_limits(rdmud_ud_t *ud)
{
    ud->signal_mask = ud->device.srd.is_present ? 0 : rdmud_signal_mask(ud->send_depth);
    ud->watermark = RDMUD_MAX(1U, RDMUD_MIN(ud->watermark, ud->receive_depth / 2));
    ud->link.batch = RDMUD_MAX(1U, RDMUD_MIN((uint32_t) RDMUD_BEST_CHAIN, ud->send_depth / 2));
    ud->link.receive_room = ud->receive_depth - (ud->watermark - 1);
}

/* On failure, sets `was_srd` if the device had offered SRD. */
static rdmud_link_t *open_link(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                               bool *was_srd, char *why_not)
{
    rdmud_ud_t *ud = calloc(1, sizeof(*ud));
    if (NULL == ud) {
        rdmud_text_set(why_not, "out of memory");
        return NULL;
    }
    ud->configured_qkey = settings->qkey;
    ud->start_psn = (uint32_t) settings->start_psn;
    ud->watermark = (uint32_t) RDMUD_MAX(1, settings->repost_watermark);
    ud->sgid_size = rdmud_address_sgid_size(&port->address);
    ud->preamble_size = RDMUD_GRH_SIZE + ud->sgid_size;
    ud->buffer_size = RDMUD_BUFFER_ALIGNMENT + rdmud_buffer_size(port->address.mtu);
    ud->link.ops = &ud_ops;
    ud->link.address = port->address;
    ud->link.address.qkey = qkey_of(ud, settings->self);
    if (!rdmud_device_open(&ud->device, port, settings, why_not)
        || !rdmud_ud_create_queues(ud, settings, why_not)) {
        *was_srd = ud->device.srd.is_present;
        ud_close(&ud->link);
        return NULL;
    }
    ud->link.address.port = ud->qp->qp_num;
    if (ud->device.srd.is_present) {
        become_srd(ud, port);
    }
    /* A port with LIDs resolves no neighbours, so creating an AH needs no thread. */
    ud->ah_cache = (rdmud_ah_cache_t){
        .device = &ud->device, .uses_threads = settings->uses_threads && !ud->device.has_lids};
    derive_limits(ud);
    rdmud_rc_attach(&ud->link, &ud->device, settings, &rdmud_rc_cm_direct);
    return &ud->link;
}

rdmud_link_t *rdmud_ud_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                            char *why_not)
{
    bool was_srd = false;
    rdmud_link_t *link = open_link(port, settings, &was_srd, why_not);
    if (NULL != link || !was_srd) {
        return link;
    }
    rdmud_link_settings_t without_srd = *settings;
    without_srd.use_srd = false;
    char why_no_srd[RDMUD_TEXT_SIZE];
    rdmud_text_set(why_no_srd, "%s", why_not);
    why_not[0] = '\0';
    link = open_link(port, &without_srd, &was_srd, why_not);
    if (NULL != link) {
        rdmud_text_set(rdmud_ud_of(link)->why_no_srd, "%s", why_no_srd);
    }
    return link;
}

/* Registers the buffers, halving their number until that succeeds. The queues keep their size, and
 * are then simply never full. */
static bool pin_buffers(rdmud_ud_t *ud, char *why_not)
{
    rdmud_ud_fit_memlock(ud); /* again, now that the process has opened all its links */
    int error = 0;
    do {
        size_t buffers = (size_t) ud->send_depth + ud->receive_depth;
        ud->region = rdmud_device_pin_buffers(&ud->device, buffers * ud->buffer_size, 0);
        if (NULL != ud->region) {
            return true;
        }
        error = errno;
    } while (rdmud_ud_shrink(ud));
    rdmud_memlock_explain("register buffers", error, rdmud_ud_footprint(ud), why_not);
    return false;
}

static void prepare_send(const rdmud_ud_t *ud, struct ibv_send_wr *request, struct ibv_sge *segment)
{
    *segment = (struct ibv_sge){.lkey = ud->region->lkey};
    *request = (struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = segment, .num_sge = 1};
    if (ud->link.address.port > UINT16_MAX) { /* see source_of */
        request->opcode = IBV_WR_SEND_WITH_IMM;
        request->imm_data = htobe32(ud->link.address.port);
    }
}

static void prepare_slot(rdmud_ud_t *ud, rdmud_ud_slot_t *slot, const uint8_t *buffer)
{
    const uint8_t *payload = buffer + RDMUD_BUFFER_ALIGNMENT;
    slot->arrival = (rdmud_arrival_t){.link = &ud->link, .data = payload};
    slot->segment = (struct ibv_sge){.addr = (uintptr_t) (payload - ud->preamble_size),
                                     .length = ud->preamble_size + ud->link.address.mtu,
                                     .lkey = ud->region->lkey};
    slot->request =
        (struct ibv_recv_wr){.wr_id = (uintptr_t) slot, .sg_list = &slot->segment, .num_sge = 1};
    rdmud_ud_make_idle(ud, slot);
}

bool rdmud_ud_start(rdmud_link_t *link, char *why_not)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    if (!pin_buffers(ud, why_not)) {
        return false;
    }
    derive_limits(ud);
    ud->slots = calloc(ud->receive_depth, sizeof(*ud->slots));
    ud->finished = calloc(ud->send_depth, sizeof(*ud->finished));
    ud->send_buffers = ud->region->addr;
    if (NULL == ud->slots || NULL == ud->finished
        || (ud->device.srd.is_present && !rdmud_srd_start(ud))) {
        rdmud_text_set(why_not, "out of memory");
        return false;
    }
    for (size_t i = 0; i < ud->send_depth; i++) {
        memcpy(ud->send_buffers + i * ud->buffer_size, link->address.host, ud->sgid_size);
    }
    prepare_send(ud, &ud->single_request, &ud->single_segment);
    if (IBV_WR_SEND != ud->single_request.opcode) {
        ud->extended = NULL;
    }
    for (int i = 0; i < RDMUD_MAX_BATCH; i++) {
        prepare_send(ud, &ud->chain[i], ud->chain_segments[i]);
    }
    for (uint32_t i = 0; i < ud->receive_depth; i++) {
        prepare_slot(ud, &ud->slots[i],
                     ud->send_buffers + ((size_t) ud->send_depth + i) * ud->buffer_size);
    }
    rdmud_ud_repost(ud);
    if (0 != ud->idle_count) {
        rdmud_text_set(why_not, "the device took only %u of %u receive buffers; ask for fewer",
                       ud->posted_count, ud->receive_depth);
        return false;
    }
    link->send_room = ud->send_depth;
    return true;
}

void rdmud_ud_describe(const rdmud_link_t *link, char *text)
{
    const rdmud_ud_t *ud = rdmud_ud_of(link);
    rdmud_text_set(text,
                   "mtu=%u gid_index=%u pkey=0x%04x qkey=0x%08x inline=%u send_depth=%u "
                   "receive_depth=%u cq_size=%d watermark=%u signal_every=%u events=%d handles=%u "
                   "gather=%d wr_send=%d",
                   link->address.mtu, ud->device.path.grh.sgid_index, link->address.pkey,
                   link->address.qkey, ud->inline_size, ud->send_depth, ud->receive_depth,
                   ud->completions.cq->cqe, ud->watermark, ud->signal_mask + 1,
                   NULL != ud->completions.channel, ud->ah_cache.count, ud->device.ud_gathers,
                   NULL != ud->extended);
    if (ud->device.srd.is_present) {
        rdmud_text_append(text, " srd=1 max_read=%u max_write=%u", ud->device.srd.max_read,
                          ud->device.srd.max_write);
    } else if ('\0' != ud->why_no_srd[0]) {
        rdmud_text_append(text, " srd=0 (%s)", ud->why_no_srd);
    }
    rdmud_device_describe(&ud->device, text);
}
