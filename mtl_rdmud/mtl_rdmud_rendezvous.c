#include "mtl_rdmud/mtl_rdmud_rendezvous.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/params.h"
#include "mtl_rdmud/mtl_rdmud_deferred.h"
#include "mtl_rdmud/mtl_rdmud_device.h"
#include "mtl_rdmud/mtl_rdmud_path.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"
#include "mtl_rdmud/mtl_rdmud_transfer.h"

enum {
    /* This bit is set in the id of a send, so that a peer cannot pass a receive off as a send. */
    SEND_BIT = 1,
    KEY_SIZE = sizeof(uint32_t), /* of each remote key that follows an RTS */
    LONGEST_PREFIX = 62500,      /* with its headers, one train of UDP at the usual MTUs */
    PREFIX_PAUSE = 16,           /* messages, after a prefix that was of no use */
};

static void give_id(mtl_request_t *request, unsigned sort)
{
    request->id = ++request->context->last_serial << 1 | sort;
    if (!rdmud_table_add(&request->context->by_id, request->id, request)) {
        mtl_out_of_memory(sizeof(request->id));
    }
}

static mtl_request_t *find(mtl_context_t *context, mtl_kind_t kind, uint64_t id, unsigned sort)
{
    mtl_request_t *request = rdmud_table_find(&context->by_id, id);
    if (sort != (id & SEND_BIT) || NULL == request) {
        mtl_reject(kind);
    }
    return request;
}

/* The sender's side */

static mtl_access_t access_for(const mtl_peer_t *peer, const mtl_data_t *data)
{
    if (data->length <= peer->eager_limit || mtl_peer_is_self(peer)) {
        return MTL_ACCESS_CHUNKS;
    }
    if (NULL != data->convertor) {
        bool may_pin = NULL != mtl_data_device_bytes(data) && NULL == peer->shm
                       && 0 != rdmud_params.gpu_direct;
        return may_pin ? MTL_ACCESS_GET : MTL_ACCESS_CHUNKS;
    }
    if (NULL != peer->shm) {
        return 0 != rdmud_params.single_copy ? MTL_ACCESS_SINGLE_COPY : MTL_ACCESS_CHUNKS;
    }
    return MTL_ACCESS_GET;
}

/* A prefix pays only if we would otherwise sit out the round trip, and if the receive is posted. An
 * adapter that can read the data should move all of it. */
static uint16_t prefix_length(mtl_peer_t *peer, const mtl_rts_t *rts)
{
    if (0 != rts->pinned || 1 != peer->context->by_id.count || peer->throttles_us
        || peer->eager_limit < LONGEST_PREFIX) {
        return 0;
    }
    if (0 != peer->prefix_pause) {
        peer->prefix_pause--;
        return 0;
    }
    return LONGEST_PREFIX;
}

static void send_prefix(mtl_request_t *send, const mtl_rts_t *rts)
{
    mtl_prefix_t header = {rts->sender, rts->send_id};
    mtl_message_t message = {
        MTL_PREFIX, {&header, sizeof(header)}, mtl_data_at(send->data.bytes, rts->prefix)};
    mtl_path_send(send->peer, &message, send);
}

/* Registers the data for the receiver's get, and completes the RTS. Returns the end of the remote
 * keys, which it writes at `keys`. */
static uint8_t *offer_get(mtl_request_t *send, mtl_rts_t *rts, uint8_t *keys)
{
    const rdmud_region_t *region = &mtl_transfer_for_send(send)->memory.region;
    const rdmud_handle_t *handle = &region->handle;
    if (region->is_on_device && 0 == handle->pinned) {
        rts->access = MTL_ACCESS_CHUNKS;
        return keys;
    }
    rts->address = (uintptr_t) region->base;
    rts->key = handle->key;
    rts->pinned = (uint32_t) handle->pinned;
    for (uint32_t ports = rts->pinned; 0 != ports; ports &= ports - 1, keys += KEY_SIZE) {
        memcpy(keys, &handle->remote_keys[__builtin_ctz(ports)], KEY_SIZE);
    }
    rts->prefix = prefix_length(send->peer, rts);
    return keys;
}

void mtl_rendezvous_send_rts(mtl_peer_t *peer, rdmud_envelope_t envelope, mtl_request_t *send,
                             bool with_data)
{
    with_data &= !mtl_peer_is_self(peer);
    send->peer = peer;
    send->wanted = with_data ? 0 : send->data.length; /* a convertor can be read only once */
    give_id(send, SEND_BIT);
    mtl_rts_t rts = {.sender = rdmud_name_of(OPAL_PROC_MY_NAME),
                     .send_id = send->id,
                     .length = send->data.length,
                     .access = with_data ? MTL_ACCESS_INLINE : access_for(peer, &send->data),
                     .address = (uintptr_t) send->data.bytes};
    uint8_t header[MTL_LONGEST_HEADER];
    uint8_t *end = header + sizeof(envelope) + sizeof(rts);
    if (MTL_ACCESS_GET == rts.access) {
        end = offer_get(send, &rts, end);
    }
    if (mtl_peer_is_self(peer)) {
        mtl_receive_arrival(peer->context, MTL_RTS, envelope, mtl_data_at(&rts, sizeof(rts)), NULL);
        return;
    }
    memcpy(header, &envelope, sizeof(envelope));
    memcpy(header + sizeof(envelope), &rts, sizeof(rts));
    mtl_message_t message = {
        MTL_RTS, {header, (size_t) (end - header)}, with_data ? send->data : mtl_data_at(NULL, 0)};
    mtl_path_send(peer, &message, send);
    if (0 != rts.prefix) {
        send_prefix(send, &rts);
    } else if (NULL != send->data.convertor && NULL == peer->shm && !with_data) {
        mtl_path_pack_ahead(send);
    }
}

/* Takes a send out of the table, so that it can be answered only once: by MTL_CTS, by MTL_DONE, or
 * by a receive of this process. */
static mtl_request_t *claim_send(mtl_context_t *context, mtl_kind_t kind, uint64_t id)
{
    mtl_request_t *send = find(context, kind, id, SEND_BIT);
    rdmud_table_remove(&context->by_id, id);
    return send;
}

void mtl_rendezvous_take_cts(mtl_context_t *context, mtl_data_t message)
{
    mtl_cts_t cts;
    mtl_take_header(MTL_CTS, &message, &cts, sizeof(cts));
    mtl_request_t *send = claim_send(context, MTL_CTS, cts.send_id);
    if (0 == cts.length || cts.length > send->wanted || mtl_peer_is_self(send->peer)) {
        mtl_reject(MTL_CTS);
    }
    send->peer->prefix_pause = PREFIX_PAUSE;
    send->remote_id = cts.receive_id;
    send->wanted = cts.length;
    mtl_path_stream(send->peer, send);
}

void mtl_rendezvous_take_done(mtl_context_t *context, mtl_kind_t kind, mtl_data_t message)
{
    uint64_t id = 0;
    mtl_take_header(kind, &message, &id, sizeof(id));
    mtl_request_t *send = claim_send(context, kind, id);
    if (MTL_DONE_WITHOUT_PREFIX == kind) {
        send->peer->prefix_pause = PREFIX_PAUSE;
    }
    mtl_path_drop_packed_ahead(send);
    mtl_request_release(send);
}

/* The receiver's side */

static void release_sender(mtl_request_t *receive)
{
    mtl_message_t done = {.kind = receive->drops_prefix ? MTL_DONE_WITHOUT_PREFIX : MTL_DONE,
                          .header = {&receive->remote_id, sizeof(uint64_t)}};
    mtl_path_send(receive->peer, &done, receive);
    mtl_request_release(receive);
}

static void send_cts(mtl_request_t *receive)
{
    mtl_note_usage(receive->peer, RDMUD_PROTOCOL_CHUNKS, receive->wanted);
    give_id(receive, 0);
    receive->offset = 0;
    mtl_cts_t cts = {receive->remote_id, receive->id, receive->wanted};
    mtl_path_send(receive->peer, &(mtl_message_t){.kind = MTL_CTS, .header = {&cts, sizeof(cts)}},
                  NULL);
}

void mtl_rendezvous_take_got(rdmud_rma_t *get)
{
    mtl_request_t *receive = RDMUD_CONTAINER_OF(get, mtl_transfer_t, get.rma)->request;
    if (RDMUD_RMA_NEEDS_ADAPTER == get->status) {
        send_cts(receive); /* the data lies on the sender's GPU */
    } else {
        release_sender(receive);
    }
}

static void on_got(rdmud_operation_t *get)
{
    mtl_context_t *context = &mtl_contexts[get->context->index];
    mtl_lock(context);
    mtl_rendezvous_take_got(&get->rma);
    mtl_unlock(context);
}

void mtl_rendezvous_await_prefix(mtl_context_t *context, mtl_data_t body)
{
    mtl_rts_t rts;
    mtl_take_header(MTL_RTS, &body, &rts, sizeof(rts));
    if (0 == context->prefix.length) {
        context->prefix = (mtl_awaited_prefix_t){{rts.sender, rts.send_id}, rts.prefix, NULL};
    }
}

static bool is_awaited(const mtl_awaited_prefix_t *awaited, mtl_prefix_t header)
{
    return 0 != awaited->length && header.sender == awaited->header.sender
           && header.send_id == awaited->header.send_id;
}

/* Returns how many bytes the prefix will bring, which is 0 if it has come already. */
static size_t claim_prefix(mtl_request_t *receive, const mtl_rts_t *rts)
{
    mtl_awaited_prefix_t *awaited = &receive->context->prefix;
    if (!is_awaited(awaited, (mtl_prefix_t){rts->sender, rts->send_id}) || NULL != awaited->receive
        || awaited->length >= receive->wanted) {
        return 0;
    }
    awaited->receive = receive;
    receive->references++;
    receive->drops_prefix = false;
    return awaited->length;
}

void mtl_rendezvous_take_prefix(mtl_context_t *context, mtl_data_t message)
{
    mtl_awaited_prefix_t *awaited = &context->prefix;
    mtl_prefix_t header;
    mtl_take_header(MTL_PREFIX, &message, &header, sizeof(header));
    if (!is_awaited(awaited, header)) {
        return;
    }
    if (message.length != awaited->length) {
        mtl_reject(MTL_PREFIX);
    }
    awaited->length = 0;
    if (NULL != awaited->receive) {
        mtl_data_copy(&awaited->receive->data, &message);
        mtl_request_release(awaited->receive);
    }
}

static void start_get(mtl_request_t *receive, const mtl_rts_t *rts, const uint8_t *keys)
{
    uint8_t *device = mtl_data_device_bytes(&receive->data);
    size_t skipped = NULL == device ? claim_prefix(receive, rts) : 0;
    mtl_transfer_t *transfer = mtl_transfer_for_receive(receive);
    transfer->get = (rdmud_operation_t){
        .rma = {.kind = RDMUD_RMA_GET,
                .local = NULL == device ? receive->data.bytes + skipped : device,
                .local_region = &transfer->memory.region,
                .remote = rts->address + skipped,
                .handle = {.key = rts->key, .pinned = rts->pinned},
                .length = receive->wanted - skipped,
                .is_announced = true,
                .tag = MTL_RTS},
        .context = receive->context->base,
        .peer = receive->peer->network,
        .moved_before = skipped,
        .on_done = on_got};
    for (uint32_t ports = rts->pinned; 0 != ports; ports &= ports - 1, keys += KEY_SIZE) {
        memcpy(&transfer->get.rma.handle.remote_keys[__builtin_ctz(ports)], keys, KEY_SIZE);
    }
    if (NULL != device) {
        rdmud_operate_on_device(&transfer->staged);
    } else if (!rdmud_operate(&transfer->get)) {
        mtl_out_of_memory(sizeof(*transfer));
    }
}

/* Reads the data straight from the sender's memory, or returns false. Even where that is allowed,
 * the kernel refuses some memory, such as a device's, which the ring can still carry. */
static bool copy_singly(const mtl_request_t *receive, const mtl_rts_t *rts)
{
    rdmud_shm_peer_t *shm = receive->peer->shm;
    if (NULL == shm || 0 == rdmud_params.single_copy) {
        return false;
    }
    mtl_neighbour_t *neighbour = mtl_neighbour_of(receive->peer);
    rdmud_shm_copy_t outcome =
        rdmud_shm_read(shm, receive->data.bytes, rts->address, receive->wanted);
    if (RDMUD_SHM_FORBIDDEN == outcome && !neighbour->has_told_of_refusal
        && !receive->context->is_helper_inside) {
        neighbour->has_told_of_refusal = true;
        char cause[RDMUD_TEXT_SIZE];
        rdmud_shm_explain_refusal(shm, cause);
        rdmud_log(RDMUD_LOG_PORTS, "large messages within this host are copied twice: %s", cause);
    }
    receive->context->base->tally.shm_bytes += RDMUD_SHM_COPIED == outcome ? receive->wanted : 0;
    return RDMUD_SHM_COPIED == outcome;
}

bool mtl_rendezvous_knows_sender(mtl_context_t *context, mtl_data_t body)
{
    mtl_rts_t rts;
    mtl_take_header(MTL_RTS, &body, &rts, sizeof(rts));
    const mtl_peer_t *peer = mtl_peer_find(context, rts.sender);
    return NULL != peer
           && (NULL != peer->network || (NULL != peer->shm && MTL_ACCESS_GET != rts.access));
}

void mtl_rendezvous_fetch(mtl_request_t *receive, const mtl_rts_t *rts, mtl_data_t rest)
{
    receive->peer = mtl_peer_named(receive->context, rts->sender);
    receive->remote_id = rts->send_id;
    receive->drops_prefix = 0 != rts->prefix;
    receive->wanted = RDMUD_MIN(rts->length, receive->data.length);
    uint64_t access = rts->access;
    bool is_contiguous = NULL == receive->data.convertor;
    size_t keys_size = KEY_SIZE * (size_t) __builtin_popcount(rts->pinned);
    if (0 != rts->pinned >> RDMUD_MAX_LINKS
        || rest.length != (MTL_ACCESS_INLINE == access ? rts->length : keys_size)) {
        mtl_reject(MTL_RTS);
    }
    if (mtl_peer_is_self(receive->peer)) {
        mtl_request_t *send = claim_send(receive->context, MTL_RTS, rts->send_id);
        if (!mtl_peer_is_self(send->peer)) {
            mtl_reject(MTL_RTS);
        }
        mtl_note_usage(receive->peer, RDMUD_PROTOCOL_SINGLE_COPY, receive->wanted);
        mtl_data_copy(&receive->data, &send->data);
        mtl_request_release(send);
        mtl_request_release(receive);
    } else if (MTL_ACCESS_INLINE == access || 0 == receive->wanted) {
        mtl_note_usage(receive->peer, RDMUD_PROTOCOL_SYNCHRONOUS, receive->wanted);
        mtl_data_copy(&receive->data, &rest);
        release_sender(receive);
    } else if (MTL_ACCESS_GET == access
               && (is_contiguous || NULL != mtl_data_device_bytes(&receive->data))) {
        start_get(receive, rts, rest.bytes);
    } else if (MTL_ACCESS_SINGLE_COPY == access && is_contiguous && copy_singly(receive, rts)) {
        mtl_note_usage(receive->peer, RDMUD_PROTOCOL_SINGLE_COPY, receive->wanted);
        release_sender(receive);
    } else {
        send_cts(receive);
    }
}

static void take_later(void *context, mtl_kind_t kind, mtl_data_t message)
{
    (void) kind;
    mtl_rendezvous_take_chunk(context, message);
}

void mtl_rendezvous_take_chunk(mtl_context_t *context, mtl_data_t message)
{
    mtl_chunk_t chunk;
    mtl_data_t data = message;
    mtl_take_header(MTL_CHUNK, &data, &chunk, sizeof(chunk));
    mtl_request_t *receive = find(context, MTL_CHUNK, chunk.receive_id, 0);
    if (NULL != receive->data.convertor && context->is_helper_inside) {
        mtl_defer(context, take_later, context, MTL_CHUNK, message);
        return;
    }
    if (chunk.offset != receive->offset) {
        mtl_reject(MTL_CHUNK);
    }
    if (NULL != mtl_data_device_bytes(&receive->data)) {
        mtl_device_write(receive, data);
    } else {
        mtl_data_write(&receive->data, receive->offset, data.bytes, data.length);
    }
    receive->offset += data.length;
    if (receive->offset >= receive->wanted) {
        rdmud_table_remove(&context->by_id, receive->id);
        mtl_request_release(receive);
    }
}
