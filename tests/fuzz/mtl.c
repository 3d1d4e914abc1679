/* The MTL's messages, against live sends and receives. The input is a script of both.
 *
 * Open MPI is not running: its few objects are made here, and so is the transport below the MTL,
 * but for an engine whose link loses everything and a neighbour's rings. An impossible message must
 * end the job with the topic that says so; none may touch memory that is not the request's, or a
 * request that is complete. */
#include "tests/fuzz/fuzz.h"

#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/ompi/selection.h"
#include "common_rdmud/runtime/assist.h"
#include "common_rdmud/runtime/lifecycle.h"
#include "common_rdmud/runtime/memory.h"
#include "mtl_rdmud/mtl_rdmud_module.h"
#include "mtl_rdmud/mtl_rdmud_progress.h"
#include "tests/fuzz/mtl_neighbour.h"
#include "tests/fuzz/void.h"
#include "workarounds/common/proc_slot.h"

#include "ompi/communicator/communicator.h"

enum {
    RANKS = 3, /* we are the first */
    MAX_COMMANDS = 48,
    MAX_BLOCKS = 32 * MAX_COMMANDS,
    LENGTH_BITS = 9,
};

typedef struct request {
    ompi_request_t ompi;
    opal_convertor_t convertor;
    mtl_request_t mtl;
} request_t;

static ompi_proc_t procs[RANKS];
static ompi_communicator_t communicator;
static rdmud_peer_t *peers[RANKS];
static rdmud_operation_t *gets[MAX_COMMANDS];
static int get_count;
static const rdmud_event_t *event_for_helper;
static bool is_helper_running;

/* Ending the job frees nothing, so all that the MTL allocates is listed, and freed after each
 * input.
 */
static void *blocks[MAX_BLOCKS];
static int block_count;

void *listed_malloc(size_t size);
void listed_free(void *block);

void *listed_malloc(size_t size)
{
    FUZZ_CHECK(block_count < MAX_BLOCKS);
    return blocks[block_count++] = memset(malloc(size), 0xa5, size);
}

void listed_free(void *block)
{
    for (int i = 0; i < block_count; i++) {
        if (block == blocks[i]) {
            blocks[i] = blocks[--block_count];
        }
    }
    free(block);
}

/* In the place of Open MPI */

static opal_progress_callback_t progress;

void opal_progress(void)
{
}

int opal_progress_register(opal_progress_callback_t callback)
{
    progress = callback;
    return OPAL_SUCCESS;
}

int opal_progress_unregister(opal_progress_callback_t callback)
{
    FUZZ_CHECK(progress == callback);
    return OPAL_SUCCESS;
}

/* So that the MTL takes no requests from Open MPI's lists. */
bool rdmud_pml_is_watched(void)
{
    return true;
}

static opal_proc_t *proc_named(opal_process_name_t name)
{
    FUZZ_CHECK(!is_helper_running);
    return 1 == name.jobid && name.vpid < RANKS ? &procs[name.vpid].super : NULL;
}

/* Returns the place of the next bytes, and cuts `length` to what is left. */
static uint8_t *advance(opal_convertor_t *convertor, size_t *length)
{
    FUZZ_CHECK(!is_helper_running);
    *length = RDMUD_MIN(*length, convertor->local_size - convertor->bConverted);
    convertor->bConverted += *length;
    return convertor->pBaseBuf + convertor->bConverted - *length;
}

int32_t opal_convertor_pack(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                            size_t *length)
{
    FUZZ_CHECK(0 == *length || convertor->bConverted < convertor->local_size);
    const uint8_t *place = advance(convertor, length);
    memcpy(pieces->iov_base, place, *length);
    return (int32_t) *count;
}

int32_t opal_convertor_unpack(opal_convertor_t *convertor, struct iovec *pieces, uint32_t *count,
                              size_t *length)
{
    uint8_t *place = advance(convertor, length);
    memcpy(place, pieces->iov_base, *length);
    return (int32_t) *count;
}

/* In the place of the transport. Time stands still, so that an input always runs the same way. */

int stopped_clock(clockid_t clock, struct timespec *now);

int stopped_clock(clockid_t clock, struct timespec *now)
{
    (void) clock;
    *now = (struct timespec){.tv_sec = 1};
    return 0;
}

int rdmud_context_progress(rdmud_context_t *context)
{
    (void) context;
    return 0;
}

void rdmud_context_expect_work(rdmud_context_t *context)
{
    (void) context;
}

bool rdmud_assist_next_event(rdmud_context_t *context, bool with_messages, rdmud_event_t *event)
{
    (void) context;
    if (NULL == event_for_helper || !with_messages) {
        return false;
    }
    *event = *event_for_helper;
    event_for_helper = NULL;
    return true;
}

void rdmud_assist_finish_event(rdmud_context_t *context, const rdmud_event_t *event)
{
    (void) context, (void) event;
}

bool rdmud_send_copy(rdmud_context_t *context, rdmud_peer_t *peer, uint16_t tag,
                     rdmud_piece_t header, rdmud_piece_t data)
{
    uint8_t *place =
        rdmud_send_reserve(context->engine, peer, tag, header.length + data.length, rdmud_now());
    if (NULL != place) {
        rdmud_send_gather(&(rdmud_send_t){.pieces = {header, data}}, place);
        (void) rdmud_send_commit(context->engine, peer, rdmud_now());
    }
    return NULL != place;
}

bool rdmud_send_packed(rdmud_context_t *context, rdmud_peer_t *peer, uint16_t tag,
                       rdmud_piece_t header, opal_convertor_t *convertor, size_t length)
{
    rdmud_piece_t data = {convertor->pBaseBuf + convertor->bConverted, length};
    FUZZ_CHECK(length <= convertor->local_size - convertor->bConverted);
    bool is_sent = rdmud_send_copy(context, peer, tag, header, data);
    convertor->bConverted += is_sent ? length : 0;
    return is_sent;
}

bool rdmud_post(rdmud_context_t *context, rdmud_peer_t *peer, rdmud_send_t *send)
{
    return rdmud_send_post(context->engine, peer, send, rdmud_now());
}

bool rdmud_transport_can_connect(rdmud_context_t *context, const opal_proc_t *proc)
{
    return NULL != rdmud_transport_connect(context, proc);
}

rdmud_peer_t *rdmud_transport_connect(rdmud_context_t *context, const opal_proc_t *proc)
{
    (void) context;
    return peers[proc->proc_name.vpid];
}

void rdmud_transport_close(rdmud_role_t role)
{
    (void) role;
    rdmud_engine_destroy(rdmud_main_context()->engine);
}

bool rdmud_memory_register(rdmud_memory_t *memory, rdmud_context_t *context, rdmud_peer_t *peer,
                           rdmud_piece_t range, unsigned access)
{
    FUZZ_CHECK(NULL != peer);
    *memory = (rdmud_memory_t){
        .context = context,
        .region = {.base = (void *) range.base, .length = range.length, .access = access}};
    return true;
}

void rdmud_memory_deregister(rdmud_memory_t *memory)
{
    FUZZ_CHECK(NULL != memory->context && !is_helper_running);
}

bool rdmud_operate(rdmud_operation_t *operation)
{
    gets[get_count++] = operation;
    return true;
}

void rdmud_transport_start(void)
{
    FUZZ_CHECK(NULL != rdmud_main_context()->engine);
}

static void open_transport(void)
{
    static rdmud_link_t link;
    link = fuzz_lossy_link((rdmud_address_t){.port = 1, .mtu = 1472});
    rdmud_engine_t *engine = rdmud_main_context()->engine = fuzz_create_engine();
    rdmud_transport.context_count = 1;
    rdmud_engine_add_link(engine, &link);
    for (int rank = 0; rank < RANKS; rank++) {
        rdmud_contact_t contact = {.name = rdmud_name_of(procs[rank].super.proc_name),
                                   .path_count = 1,
                                   .paths = {{&link, link.address, false}}};
        FUZZ_CHECK(0 == rdmud_engine_connect(engine, &contact, &peers[rank]));
    }
}

static void start_open_mpi(void)
{
    static ompi_proc_t *members[RANKS];
    static ompi_group_t group = {
        .grp_proc_count = RANKS, .grp_proc_pointers = members, .grp_flags = OMPI_GROUP_DENSE};
    for (int rank = 0; rank < RANKS; rank++) {
        members[rank] = &procs[rank];
        procs[rank].super.proc_name = (opal_process_name_t){.jobid = 1, .vpid = rank};
        *rdmud_proc_slot(&procs[rank]) = NULL;
    }
    communicator.c_remote_group = &group;
    opal_proc_for_name = proc_named;
}

opal_proc_t *opal_proc_local_get(void)
{
    return &procs->super;
}

/* The script */

static void complete(mca_mtl_request_t *done)
{
    request_t *request = RDMUD_CONTAINER_OF(done, request_t, mtl.super);
    FUZZ_CHECK(!is_helper_running);
    FUZZ_CHECK(request->ompi.req_status._ucount <= request->convertor.local_size);
    listed_free(request->convertor.pBaseBuf);
    listed_free(request);
}

/* Contiguous, or to be packed. */
static request_t *draw_request(fuzz_input_t *input)
{
    request_t *request = listed_malloc(sizeof(*request));
    uint8_t bits = fuzz_byte(input);
    size_t length = fuzz_scaled(input, bits < 240 ? LENGTH_BITS : 16);
    request->ompi.req_status._ucount = 0;
    request->convertor = (opal_convertor_t){.pBaseBuf = listed_malloc(length),
                                            .local_size = length,
                                            .flags = 0 == bits % 4 ? CONVERTOR_RECV : 0};
    request->mtl.super =
        (mca_mtl_request_t){.ompi_req = &request->ompi, .completion_callback = complete};
    return request;
}

static void do_send(fuzz_input_t *input)
{
    request_t *request = draw_request(input);
    uint8_t bits = fuzz_byte(input);
    mtl_module.mtl_isend(&mtl_module, &communicator, bits % RANKS, bits / 128, &request->convertor,
                         0 != (bits & 64) ? MCA_PML_BASE_SEND_SYNCHRONOUS
                                          : MCA_PML_BASE_SEND_STANDARD,
                         false, &request->mtl.super);
}

static void do_receive(fuzz_input_t *input)
{
    request_t *request = draw_request(input);
    uint8_t bits = fuzz_byte(input);
    int source = bits < 128 ? MPI_ANY_SOURCE : bits % RANKS;
    int tag = 0 != (bits & 64) ? MPI_ANY_TAG : bits / 32 % 2;
    int is_there = 0;
    ompi_status_public_t status;
    mtl_module.mtl_iprobe(&mtl_module, &communicator, source, tag, &is_there, &status);
    mtl_module.mtl_irecv(&mtl_module, &communicator, source, tag, &request->convertor,
                         &request->mtl.super);
}

static void do_finish_get(fuzz_input_t *input)
{
    (void) input;
    if (0 != get_count) {
        rdmud_operation_t *get = gets[--get_count];
        memset(get->rma.local, 0, get->rma.length);
        get->on_done(get);
    }
}

/* Writes a header that might be right, and returns its size. */
static size_t draw_header(fuzz_input_t *input, mtl_kind_t kind, uint8_t *header,
                          size_t *data_length)
{
    uint8_t bits = fuzz_byte(input);
    rdmud_envelope_t envelope = {.source = bits % RANKS, .tag = bits / 128};
    rdmud_name_t name = rdmud_name_of(procs[bits % RANKS].super.proc_name);
    uint64_t id = (mtl_contexts->last_serial - fuzz_scaled(input, 2)) << 1;
    uint64_t length = *data_length;
    mtl_rts_t rts = {name, id | 1, length, .access = bits / 16 % 4};
    rts.pinned = MTL_ACCESS_GET == rts.access ? (uint32_t) (length % 4) << length % 17 : 0;
    rts.prefix = MTL_ACCESS_GET == rts.access ? length % 3 : 0;
    length = MTL_PREFIX == kind ? length % 3 : length;
    bool has_data = MTL_EAGER == kind || MTL_CHUNK == kind || MTL_PREFIX == kind
                    || (MTL_RTS == kind && MTL_ACCESS_INLINE == rts.access);
    *data_length = has_data ? length : 0;
    uint8_t *end = header;
    if (MTL_EAGER == kind || MTL_RTS == kind) {
        end = mempcpy(end, &envelope, sizeof(envelope));
    }
    if (MTL_RTS == kind) {
        end = mempcpy(end, &rts, sizeof(rts));
        end = mempcpy(end, (uint32_t[2]){0}, sizeof(uint32_t) * __builtin_popcount(rts.pinned));
    } else if (MTL_CTS == kind) {
        end = mempcpy(end, &(mtl_cts_t){id | 1, 2, length}, sizeof(mtl_cts_t));
    } else if (MTL_CHUNK == kind) {
        end = mempcpy(end, &(mtl_chunk_t){id, bits % 4 * length}, sizeof(mtl_chunk_t));
    } else if (MTL_PREFIX == kind) {
        end = mempcpy(end, &mtl_contexts->prefix.header, sizeof(mtl_prefix_t));
    } else if (MTL_EAGER != kind) {
        end = mempcpy(end, &(uint64_t){kind < MTL_THROTTLE ? id | 1 : name}, sizeof(uint64_t));
    }
    return (size_t) (end - header);
}

/* Returns whether the helper took the event, which may be NULL. */
static bool let_helper_visit(const rdmud_event_t *event)
{
    event_for_helper = event;
    is_helper_running = true;
    (void) mtl_progress_as_helper(rdmud_main_context());
    is_helper_running = false;
    if (mtl_contexts->leftovers.has_fault) {
        progress();
        FUZZ_CHECK(!"the program must end the job at its next poll");
    }
    return NULL == event_for_helper;
}

static void arrive(fuzz_input_t *input, mtl_kind_t kind)
{
    uint8_t bytes[MTL_LONGEST_HEADER + (1 << LENGTH_BITS)] = {0};
    size_t length = fuzz_scaled(input, LENGTH_BITS);
    size_t header_size = draw_header(input, kind, bytes, &length);
    length += header_size;
    uint8_t how = fuzz_byte(input);
    if (0 == how % 4) {
        fuzz_spoil(input, bytes, header_size);
    }
    bool is_away = 0 != (how & 8);
    length = how < 240 ? length : fuzz_byte(input) % (length + 1);
    if (rdmud_main_context()->has_shm && 0 != how / 4 % 2) {
        fuzz_neighbour_send(kind, bytes, length);
        (void) (is_away ? let_helper_visit(NULL) : progress());
        return;
    }
    uint8_t *message = memcpy(listed_malloc(length), bytes, length);
    rdmud_event_t event = {
        .tag = kind, .length = length, .data = message, .peer = peers[1 + how / 4 % 2]};
    if (!is_away || !let_helper_visit(&event)) {
        mtl_client.on_message(rdmud_main_context(), &event);
    }
    listed_free(message);
}

static void do_envelope(fuzz_input_t *input)
{
    arrive(input, MTL_EAGER + fuzz_below(input, 2));
}

static void do_any_message(fuzz_input_t *input)
{
    arrive(input, MTL_EAGER + fuzz_below(input, MTL_RESUME - MTL_EAGER + 2));
}

static void do_make_room(fuzz_input_t *input)
{
    fuzz_neighbour_read(input);
    (void) (0 == fuzz_below(input, 2) ? let_helper_visit(NULL) : progress());
}

static void play(void *argument)
{
    static void (*const commands[])(fuzz_input_t *) = {do_send,        do_receive,  do_receive,
                                                       do_finish_get,  do_envelope, do_envelope,
                                                       do_any_message, do_make_room};
    fuzz_input_t *input = argument;
    for (int i = 0; i < MAX_COMMANDS && 0 != input->size; i++) {
        commands[fuzz_below(input, sizeof(commands) / sizeof(commands[0]))](input);
    }
}

mtl_params_t mtl_params = {.rendezvous_threshold = 64, .pml_bypass = 1};

void fuzz_one(fuzz_input_t *input)
{
    uint8_t bits = fuzz_byte(input);
    mtl_params.unexpected_budget = 0 != (bits & 1) ? 500 : INT_MAX;
    mtl_params.shm_threshold = 0 != (bits & 8) ? 64 : 512;
    rdmud_params.buffer_size = 64 << 10;
    rdmud_params.single_copy = 0 != (bits & 16);
    start_open_mpi();
    open_transport();
    rdmud_main_context()->has_shm = 0 != (bits & 4);
    fuzz_neighbour_start(rdmud_main_context(), bits / 32 % (RDMUD_SHM_FAILED + 1));
    mtl_module_start();
    FUZZ_CHECK(OMPI_SUCCESS == mtl_module.mtl_add_procs(&mtl_module, 0, NULL));
    mtl_settings_allow_fast_path = 0 != (bits & 2);
    const char *topic = fuzz_catch_fatal(play, input);
    FUZZ_CHECK(NULL == topic || 0 == strcmp(topic, "mtl-bad-message")
               || 0 == strcmp(topic, "mtl-unreachable"));
    mtl_module.mtl_finalize(&mtl_module);
    while (0 != block_count) {
        free(blocks[--block_count]);
    }
    get_count = 0;
}

void fuzz_make_seeds(void)
{
    fuzz_add_random_seeds(200, 250);
}
