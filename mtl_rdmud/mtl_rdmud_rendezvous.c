#include "mtl_rdmud/mtl_rdmud_rendezvous.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/memory.h"
#include "mtl_rdmud/mtl_rdmud_path.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"

enum {
    SEND_BIT = 1, /* of an id, so that a peer cannot pass one sort of request for the other */
};

/* A request's memory, registered for a get. */
typedef struct mtl_transfer {
    rdmud_memory_t memory;
    rdmud_operation_t get; /* the receiver's */
    mtl_request_t *request;
} mtl_transfer_t;

static void give_id(mtl_request_t *request, unsigned sort)
{
    request->id = ++request->context->last_serial << 1 | sort;
    if (OPAL_SUCCESS
        != opal_hash_table_set_value_uint64(&request->context->named, request->id, request)) {
        mtl_out_of_memory(sizeof(request->id));
    }
}

static mtl_request_t *find(mtl_context_t *context, mtl_kind_t kind, uint64_t id, unsigned sort)
{
    void *request = NULL;
    if (sort != (id & SEND_BIT)
        || OPAL_SUCCESS != opal_hash_table_get_value_uint64(&context->named, id, &request)) {
        mtl_reject(kind);
    }
    return request;
}

static void begin_transfer(mtl_request_t *request, size_t length, unsigned access)
{
    request->transfer = mtl_allocate(sizeof(mtl_transfer_t));
    request->transfer->request = request;
    if (!rdmud_memory_register(&request->transfer->memory, request->context->base,
                               mtl_peer_network(request->peer),
                               (rdmud_piece_t){request->data.bytes, length}, access)) {
        mtl_out_of_memory(sizeof(mtl_transfer_t));
    }
}

static void end_transfer(mtl_request_t *request)
{
    if (NULL != request->transfer) {
        rdmud_memory_deregister(&request->transfer->memory);
        free(request->transfer);
    }
}

/* The sender's side */

static mtl_access_t access_for(const mtl_peer_t *peer, const mtl_data_t *data)
{
    if (NULL != data->convertor || data->length <= peer->eager_limit || mtl_peer_is_self(peer)) {
        return MTL_ACCESS_PULL;
    }
    if (NULL != peer->shm) {
        return 0 != rdmud_params.single_copy ? MTL_ACCESS_SINGLE_COPY : MTL_ACCESS_PULL;
    }
    return MTL_ACCESS_GET;
}

void mtl_rendezvous_announce(mtl_peer_t *peer, rdmud_envelope_t envelope, mtl_request_t *send,
                             bool with_data)
{
    with_data &= !mtl_peer_is_self(peer);
    send->peer = peer;
    send->transfer = NULL;
    send->wanted = with_data ? 0 : send->data.length; /* a convertor can be read only once */
    give_id(send, SEND_BIT);
    mtl_announcement_t announcement = {.sender = rdmud_name_of(OPAL_PROC_MY_NAME),
                                       .send_id = send->id,
                                       .length = send->data.length,
                                       .access = with_data ? MTL_ACCESS_INLINE
                                                           : access_for(peer, &send->data),
                                       .address = (uintptr_t) send->data.bytes};
    if (MTL_ACCESS_GET == announcement.access) {
        begin_transfer(send, send->data.length, RDMUD_ACCESS_REMOTE_READ);
        announcement.handle = send->transfer->memory.region.handle;
    }
    if (mtl_peer_is_self(peer)) {
        mtl_receive_arrival(peer->context, MTL_ANNOUNCE, envelope,
                            mtl_data_at(&announcement, sizeof(announcement)), NULL);
        return;
    }
    uint8_t head[MTL_LONGEST_HEAD];
    memcpy(head, &envelope, sizeof(envelope));
    memcpy(head + sizeof(envelope), &announcement, sizeof(announcement));
    mtl_message_t message = {
        MTL_ANNOUNCE, {head, sizeof(head)}, with_data ? send->data : mtl_data_at(NULL, 0)};
    mtl_path_send(peer, &message, send);
}

/* A send is named once: by MTL_PULL, by MTL_DONE, or by a receive of this process. */
static mtl_request_t *claim_send(mtl_context_t *context, mtl_kind_t kind, uint64_t id)
{
    mtl_request_t *send = find(context, kind, id, SEND_BIT);
    (void) opal_hash_table_remove_value_uint64(&context->named, id);
    end_transfer(send);
    return send;
}

void mtl_rendezvous_take_pull(mtl_context_t *context, mtl_data_t message)
{
    mtl_pull_t pull;
    mtl_take_head(MTL_PULL, &message, &pull, sizeof(pull));
    mtl_request_t *send = claim_send(context, MTL_PULL, pull.send_id);
    if (0 == pull.length || pull.length > send->wanted || mtl_peer_is_self(send->peer)) {
        mtl_reject(MTL_PULL);
    }
    send->remote_id = pull.receive_id;
    send->wanted = pull.length;
    mtl_path_stream(send->peer, send);
}

void mtl_rendezvous_take_done(mtl_context_t *context, mtl_data_t message)
{
    uint64_t id = 0;
    mtl_take_head(MTL_DONE, &message, &id, sizeof(id));
    mtl_let_go(claim_send(context, MTL_DONE, id));
}

/* The receiver's side */

static void release_sender(mtl_request_t *receive)
{
    mtl_message_t done = {.kind = MTL_DONE, .head = {&receive->remote_id, sizeof(uint64_t)}};
    mtl_path_send(receive->peer, &done, receive);
    mtl_let_go(receive);
}

static void on_got(rdmud_operation_t *get)
{
    mtl_request_t *receive = RDMUD_CONTAINER_OF(get, mtl_transfer_t, get)->request;
    end_transfer(receive);
    mtl_context_t *context = receive->context;
    mtl_lock(context);
    release_sender(receive);
    mtl_unlock(context);
}

static void start_get(mtl_request_t *receive, const mtl_announcement_t *announcement)
{
    begin_transfer(receive, receive->wanted, RDMUD_ACCESS_LOCAL_WRITE);
    mtl_transfer_t *transfer = receive->transfer;
    transfer->get = (rdmud_operation_t){.rma = {.kind = RDMUD_RMA_GET,
                                                .local = receive->data.bytes,
                                                .local_region = &transfer->memory.region,
                                                .remote = announcement->address,
                                                .handle = announcement->handle,
                                                .length = receive->wanted},
                                        .context = receive->context->base,
                                        .peer = receive->peer->network,
                                        .on_done = on_got};
    if (!rdmud_operate(&transfer->get)) {
        mtl_out_of_memory(sizeof(*transfer));
    }
}

/* The kernel also refuses some memory, such as a device's, that the ring can carry. */
static bool copy_singly(const mtl_request_t *receive, const mtl_announcement_t *announcement)
{
    rdmud_shm_peer_t *shm = receive->peer->shm;
    if (NULL == shm || 0 == rdmud_params.single_copy) {
        return false;
    }
    bool was_refused = 0 != shm->refusal;
    rdmud_shm_copy_t outcome =
        rdmud_shm_read(shm, receive->data.bytes, announcement->address, receive->wanted);
    if (RDMUD_SHM_FORBIDDEN == outcome && !was_refused) {
        char cause[RDMUD_TEXT_SIZE];
        rdmud_shm_explain_refusal(shm, cause);
        rdmud_log(RDMUD_LOG_PORTS, "large messages within this host are copied twice: %s", cause);
    }
    receive->context->base->tally.shm_bytes += RDMUD_SHM_COPIED == outcome ? receive->wanted : 0;
    return RDMUD_SHM_COPIED == outcome;
}

static void start_pull(mtl_request_t *receive)
{
    mtl_note_usage(receive->peer, RDMUD_PROTOCOL_PULL, receive->wanted);
    give_id(receive, 0);
    receive->offset = 0;
    mtl_pull_t pull = {receive->remote_id, receive->id, receive->wanted};
    mtl_path_send(receive->peer, &(mtl_message_t){.kind = MTL_PULL, .head = {&pull, sizeof(pull)}},
                  NULL);
}

void mtl_rendezvous_fetch(mtl_request_t *receive, const mtl_announcement_t *announcement,
                          mtl_data_t rest)
{
    receive->peer = mtl_peer_named(receive->context, announcement->sender);
    receive->remote_id = announcement->send_id;
    receive->wanted = RDMUD_MIN(announcement->length, receive->data.length);
    uint64_t access = announcement->access;
    bool is_contiguous = NULL == receive->data.convertor;
    if (rest.length != (MTL_ACCESS_INLINE == access ? announcement->length : 0)) {
        mtl_reject(MTL_ANNOUNCE);
    }
    if (mtl_peer_is_self(receive->peer)) {
        mtl_request_t *send = claim_send(receive->context, MTL_ANNOUNCE, announcement->send_id);
        if (!mtl_peer_is_self(send->peer)) {
            mtl_reject(MTL_ANNOUNCE);
        }
        mtl_note_usage(receive->peer, RDMUD_PROTOCOL_SINGLE_COPY, receive->wanted);
        mtl_data_copy(&receive->data, &send->data);
        mtl_let_go(send);
        mtl_let_go(receive);
    } else if (MTL_ACCESS_INLINE == access || 0 == receive->wanted) {
        mtl_note_usage(receive->peer, RDMUD_PROTOCOL_SYNCHRONOUS, receive->wanted);
        mtl_data_copy(&receive->data, &rest);
        release_sender(receive);
    } else if (MTL_ACCESS_GET == access && is_contiguous) {
        start_get(receive, announcement);
    } else if (MTL_ACCESS_SINGLE_COPY == access && is_contiguous
               && copy_singly(receive, announcement)) {
        mtl_note_usage(receive->peer, RDMUD_PROTOCOL_SINGLE_COPY, receive->wanted);
        release_sender(receive);
    } else {
        start_pull(receive);
    }
}

void mtl_rendezvous_take_chunk(mtl_context_t *context, mtl_data_t message)
{
    mtl_chunk_t chunk;
    mtl_take_head(MTL_CHUNK, &message, &chunk, sizeof(chunk));
    mtl_request_t *receive = find(context, MTL_CHUNK, chunk.receive_id, 0);
    if (chunk.offset != receive->offset) {
        mtl_reject(MTL_CHUNK);
    }
    mtl_data_write(&receive->data, receive->offset, message.bytes, message.length);
    receive->offset += message.length;
    if (receive->offset >= receive->wanted) {
        (void) opal_hash_table_remove_value_uint64(&context->named, receive->id);
        mtl_let_go(receive);
    }
}
