#include "mtl_rdmud/mtl_rdmud_path.h"

#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/bounce.h"
#include "mtl_rdmud/mtl_rdmud_deferred.h"

enum {
    /* With its headers, a chunk of this many bytes fits a block of the engine's pool, and just
     * fills two trains of UDP at the usual MTUs. */
    NETWORK_CHUNK = 125000,
    CHUNKS_PER_PEER = 8, /* unacknowledged */
    LEAST_CHUNK = 4 << 10,
    LEAST_FURTHER_CHUNK = 32 << 10,
    /* A packed chunk may take one part in this many of the remaining budget. */
    PACKING_SHARE = 8,
    RING_CHUNK = 32 << 10,
};
_Static_assert((int) NETWORK_CHUNK <= (int) RDMUD_BOUNCE_SIZE, "a chunk fits a bounce buffer");

/* A message that could not be copied at once. Contiguous data stays where it is. */
typedef struct mtl_pending_send {
    rdmud_send_t send;
    struct mtl_pending_send *next;
    mtl_peer_t *peer;
    mtl_request_t *request;
    size_t packed_bytes;    /* its share of the context's `packed_bytes` */
    rdmud_bounce_t *bounce; /* that holds its data, or NULL */
    bool is_full_chunk;
    _Alignas(uint64_t) uint8_t bytes[];
} mtl_pending_send_t;

/* The buffers of full packed chunks are kept for reuse. The C library would give them back to the
 * kernel after each message, and every page would fault again. */
static mtl_pending_send_t *allocate(mtl_context_t *context, size_t header_length, size_t packed)
{
    mtl_pending_send_t *spare = context->spare_chunks;
    if (NULL == spare || sizeof(mtl_chunk_t) != header_length || NETWORK_CHUNK != packed) {
        return mtl_allocate(sizeof(mtl_pending_send_t) + header_length + packed);
    }
    context->spare_chunks = spare->next;
    context->spare_chunk_count--;
    return spare;
}

/* Makes a pending send of the message's header and up to `length` bytes of its data, from `offset`
 * on. */
static mtl_pending_send_t *wrap(mtl_peer_t *peer, const mtl_message_t *message, size_t offset,
                                size_t length, mtl_request_t *request)
{
    const mtl_data_t *data = &message->data;
    size_t header_length = message->header.length;
    mtl_pending_send_t *pending =
        allocate(peer->context, header_length, NULL == data->convertor ? 0 : length);
    *pending = (mtl_pending_send_t){
        .send = {.pieces = {{pending->bytes, header_length}},
                 .tag = message->kind,
                 .lane = MTL_CHUNK == message->kind ? RDMUD_LANE_BULK : RDMUD_LANE_ORDERED},
        .peer = peer,
        .request = request};
    memcpy(pending->bytes, message->header.base, header_length);
    if (NULL != data->convertor) {
        uint8_t *packed = pending->bytes + header_length;
        pending->send.pieces[1] =
            (rdmud_piece_t){packed, mtl_data_read(data, offset, packed, length)};
    } else if (0 != length) {
        pending->send.pieces[1] = (rdmud_piece_t){data->bytes + offset, length};
    }
    if (NULL != request) {
        request->references++;
    }
    return pending;
}

static void finish(mtl_pending_send_t *pending)
{
    if (NULL != pending->request) {
        mtl_request_release(pending->request);
    }
    if (NULL != pending->bounce) {
        rdmud_bounce_give_back(pending->bounce);
    }
    mtl_context_t *context = pending->peer->context;
    context->packed_bytes -= pending->packed_bytes;
    if (pending->is_full_chunk && context->spare_chunk_count < CHUNKS_PER_PEER) {
        pending->next = context->spare_chunks;
        context->spare_chunks = pending;
        context->spare_chunk_count++;
    } else {
        free(pending);
    }
}

static void post(mtl_pending_send_t *pending)
{
    if (!rdmud_post(pending->peer->context->base, pending->peer->network, &pending->send)) {
        mtl_out_of_memory(sizeof(*pending));
    }
}

/* Either program may now leave MPI, so both helpers must know. */
static void block(mtl_peer_t *peer)
{
    mtl_neighbour_t *neighbour = mtl_neighbour_of(peer);
    rdmud_context_t *base = peer->context->base;
    rdmud_shm_wake(peer->shm);
    if (!atomic_load_explicit(&base->assist.awaits_room, memory_order_relaxed)) {
        atomic_store_explicit(&base->assist.awaits_room, true, memory_order_relaxed);
        rdmud_context_expect_work(base);
    }
    if (!neighbour->is_blocked) {
        neighbour->is_blocked = true;
        RDMUD_QUEUE_PUSH(&peer->context->blocked, neighbour);
    }
}

void mtl_path_send(mtl_peer_t *peer, const mtl_message_t *message, mtl_request_t *request)
{
    if (!(NULL != request && mtl_path_sends_in_place(peer, &message->data))
        && mtl_path_try(peer, message)) {
        return;
    }
    mtl_pending_send_t *pending = wrap(peer, message, 0, message->data.length, request);
    if (mtl_data_is_on_device(&message->data)) {
        pending->packed_bytes = message->data.length;
        peer->context->packed_bytes += pending->packed_bytes;
    }
    if (NULL != peer->shm) {
        RDMUD_QUEUE_PUSH(&mtl_neighbour_of(peer)->backlog, pending);
        peer->context->queued_sends++;
        block(peer);
    } else {
        post(pending);
    }
}

/* Each of the next two sends a chunk and returns its bytes of data, or 0 if it must wait. A chunk
 * may go beyond what is wanted, since a convertor does not cut elements. */

static size_t chunk_by_ring(mtl_peer_t *peer, const mtl_request_t *send, const mtl_chunk_t *header)
{
    size_t most = RDMUD_MIN(RING_CHUNK, peer->shm->ring.bytes / 8);
    size_t length = RDMUD_MIN(most, send->data.length - send->offset);
    uint8_t *place = rdmud_shm_reserve(peer->shm, sizeof(*header) + length);
    if (NULL == place) {
        block(peer);
        return 0;
    }
    memcpy(place, header, sizeof(*header));
    length = mtl_data_read(&send->data, send->offset, place + sizeof(*header), length);
    rdmud_shm_commit(peer->shm, sizeof(*header) + length, MTL_CHUNK);
    peer->context->base->tally.shm_bytes += sizeof(*header) + length;
    mtl_path_wake(peer, MTL_CHUNK);
    return length;
}

/* Packed chunks are copies, so they become fewer and shorter as their budget runs out. Every peer
 * may always have one chunk, because the peers that have used up the budget may never
 * acknowledge. */
static size_t longest_chunk(const mtl_peer_t *peer, const mtl_data_t *data)
{
    if (NULL == data->convertor) {
        return NETWORK_CHUNK;
    }
    size_t budget = (size_t) rdmud_params.buffer_size;
    size_t share = (budget - RDMUD_MIN(budget, peer->context->packed_bytes)) / PACKING_SHARE;
    if (share < LEAST_FURTHER_CHUNK) {
        return 0 == peer->chunks_out ? RDMUD_MAX(share, LEAST_CHUNK) : 0;
    }
    return RDMUD_MIN(share, NETWORK_CHUNK);
}

/* Returns NULL if the chunk must wait. */
static mtl_pending_send_t *make_chunk(mtl_peer_t *peer, mtl_request_t *send)
{
    size_t most = RDMUD_MIN(longest_chunk(peer, &send->data), send->data.length - send->offset);
    if (0 == most) {
        return NULL;
    }
    mtl_message_t message = {MTL_CHUNK, {&(mtl_chunk_t){0}, sizeof(mtl_chunk_t)}, send->data};
    mtl_pending_send_t *pending = wrap(peer, &message, send->offset, most, send);
    if (NULL != send->data.convertor) {
        pending->is_full_chunk = NETWORK_CHUNK == most;
        pending->packed_bytes = pending->send.pieces[1].length;
        peer->context->packed_bytes += pending->packed_bytes;
    }
    return pending;
}

void mtl_path_pack_ahead(mtl_request_t *send)
{
    if (NULL == send->context->packed_ahead && NULL == mtl_data_device_bytes(&send->data)) {
        send->offset = 0;
        send->context->packed_ahead = make_chunk(send->peer, send);
    }
}

/* Returns NULL if nothing of this send has been packed ahead. */
static mtl_pending_send_t *take_packed_ahead(const mtl_request_t *send)
{
    mtl_pending_send_t *pending = send->context->packed_ahead;
    if (NULL == pending || send != pending->request) {
        return NULL;
    }
    send->context->packed_ahead = NULL;
    return pending;
}

void mtl_path_drop_packed_ahead(const mtl_request_t *send)
{
    mtl_pending_send_t *pending = take_packed_ahead(send);
    if (NULL != pending) {
        finish(pending);
    }
}

/* This runs without the context's lock, which posting does not need. */
static void on_filled(rdmud_bounce_t *bounce)
{
    post(bounce->owner);
}

/* The chunk is posted once the GPU has copied it, and the copies of the next ones start meanwhile.
 * `bounce` becomes the chunk's. */
static size_t chunk_by_bounce(mtl_request_t *send, const mtl_chunk_t *header,
                              rdmud_bounce_t *bounce)
{
    size_t length = RDMUD_MIN(NETWORK_CHUNK, send->data.length - send->offset);
    mtl_message_t message = {
        MTL_CHUNK, {header, sizeof(*header)}, mtl_data_at(bounce->bytes, length)};
    mtl_pending_send_t *pending = wrap(send->peer, &message, 0, length, send);
    pending->bounce = bounce;
    send->peer->chunks_out++;
    rdmud_bounce_fill(bounce, mtl_data_device_bytes(&send->data) + send->offset, length, on_filled,
                      pending);
    return length;
}

static size_t chunk_by_network(mtl_peer_t *peer, mtl_request_t *send, const mtl_chunk_t *header)
{
    if (CHUNKS_PER_PEER == peer->chunks_out) {
        return 0;
    }
    if (NULL != mtl_data_device_bytes(&send->data)) {
        rdmud_bounce_t *bounce = rdmud_bounce_take(NULL);
        if (NULL != bounce) {
            return chunk_by_bounce(send, header, bounce);
        }
        if (0 != peer->chunks_out) {
            return 0; /* a packed chunk would overtake those that are being copied */
        }
        size_t position = send->offset;
        (void) opal_convertor_set_position(send->data.convertor, &position);
    }
    mtl_pending_send_t *pending = take_packed_ahead(send);
    if (NULL == pending && NULL == (pending = make_chunk(peer, send))) {
        return 0;
    }
    memcpy(pending->bytes, header, sizeof(*header));
    size_t length = pending->send.pieces[1].length;
    peer->chunks_out++;
    post(pending);
    return length;
}

static void advance_streams(mtl_peer_t *peer);

static void advance_later(void *peer, mtl_kind_t kind, mtl_data_t nothing)
{
    (void) kind;
    (void) nothing;
    advance_streams(peer);
}

static void advance_streams(mtl_peer_t *peer)
{
    while (NULL != peer->streams.head) {
        mtl_request_t *send = peer->streams.head;
        if (NULL != send->data.convertor && peer->context->is_helper_inside) {
            mtl_defer(peer->context, advance_later, peer, MTL_CHUNK, mtl_data_at(NULL, 0));
            return;
        }
        mtl_chunk_t header = {.receive_id = send->remote_id, .offset = send->offset};
        size_t length = NULL != peer->shm ? chunk_by_ring(peer, send, &header)
                                          : chunk_by_network(peer, send, &header);
        if (0 == length) {
            return;
        }
        send->offset += length;
        if (send->offset >= send->wanted) {
            RDMUD_QUEUE_POP(&peer->streams);
            peer->context->queued_sends--;
            mtl_request_release(send);
        }
    }
}

void mtl_path_stream(mtl_peer_t *peer, mtl_request_t *send)
{
    send->offset = 0;
    RDMUD_QUEUE_PUSH(&peer->streams, send);
    peer->context->queued_sends++;
    advance_streams(peer);
}

static void advance_backlog(mtl_neighbour_t *neighbour)
{
    mtl_peer_t *peer = neighbour->peer;
    while (NULL != neighbour->backlog.head) {
        mtl_pending_send_t *pending = neighbour->backlog.head;
        size_t length = pending->send.pieces[0].length + pending->send.pieces[1].length;
        uint8_t *place = rdmud_shm_reserve(peer->shm, length);
        if (NULL == place) {
            block(peer);
            return;
        }
        rdmud_send_gather(&pending->send, place);
        rdmud_shm_commit(peer->shm, length, pending->send.tag);
        peer->context->base->tally.shm_bytes += length;
        mtl_path_wake(peer, pending->send.tag);
        RDMUD_QUEUE_POP(&neighbour->backlog);
        peer->context->queued_sends--;
        finish(pending);
    }
    advance_streams(peer);
}

void mtl_path_retry(mtl_context_t *context)
{
    mtl_neighbour_t *neighbour = context->blocked.head;
    context->blocked.head = NULL;
    while (NULL != neighbour) {
        mtl_neighbour_t *next = neighbour->next;
        neighbour->is_blocked = false;
        advance_backlog(neighbour);
        neighbour = next;
    }
    atomic_store_explicit(&context->base->assist.awaits_room, NULL != context->blocked.head,
                          memory_order_relaxed);
}

mtl_context_t *mtl_path_context_of(const rdmud_send_t *send)
{
    return RDMUD_CONTAINER_OF(send, mtl_pending_send_t, send)->peer->context;
}

void mtl_path_sent(rdmud_send_t *send)
{
    mtl_pending_send_t *pending = RDMUD_CONTAINER_OF(send, mtl_pending_send_t, send);
    mtl_peer_t *peer = pending->peer;
    peer->chunks_out -= MTL_CHUNK == send->tag ? 1 : 0;
    finish(pending);
    advance_streams(peer);
}

void mtl_path_free_spares(mtl_context_t *context)
{
    free(context->packed_ahead);
    while (NULL != context->spare_chunks) {
        mtl_pending_send_t *spare = context->spare_chunks;
        context->spare_chunks = spare->next;
        free(spare);
    }
}

void mtl_path_discard(mtl_neighbour_t *neighbour)
{
    while (NULL != neighbour->backlog.head) {
        mtl_pending_send_t *pending = neighbour->backlog.head;
        RDMUD_QUEUE_POP(&neighbour->backlog);
        free(pending);
    }
}
