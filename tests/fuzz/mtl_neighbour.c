#include "tests/fuzz/mtl_neighbour.h"

#include "common_rdmud/ompi/directory.h"

static rdmud_shm_t ours, theirs;
static rdmud_shm_peer_t writer; /* to ours */
static rdmud_shm_copy_t copy_outcome;

static void empty(rdmud_shm_t *shm)
{
    char why_not[RDMUD_TEXT_SIZE];
    FUZZ_CHECK(NULL != shm->ring.segment || rdmud_shm_open(shm, RDMUD_SHM_MIN_RING, why_not));
    memset(shm->ring.segment, 0, sizeof(rdmud_shm_segment_t) + shm->ring.bytes);
    shm->head = 0;
}

void fuzz_neighbour_start(rdmud_context_t *context, rdmud_shm_copy_t copies)
{
    empty(&ours);
    empty(&theirs);
    context->shm = ours;
    writer = (rdmud_shm_peer_t){.ring = ours.ring};
    copy_outcome = copies;
}

void fuzz_neighbour_send(uint16_t kind, const void *message, size_t length)
{
    void *room = rdmud_shm_reserve(&writer, length);
    if (NULL != room) {
        memcpy(room, message, length);
        rdmud_shm_commit(&writer, length, kind);
    }
}

void fuzz_neighbour_read(fuzz_input_t *input)
{
    uint8_t bits = fuzz_byte(input);
    rdmud_shm_set_notice(&theirs, bits / 128);
    for (int left = bits % 8; left > 0; left--) {
        rdmud_shm_record_t record;
        rdmud_shm_state_t state = rdmud_shm_peek(&theirs, &record);
        FUZZ_CHECK(RDMUD_SHM_CORRUPT != state);
        if (RDMUD_SHM_READY == state) {
            rdmud_shm_consume(&theirs);
        }
    }
}

bool rdmud_directory_find_shm(const rdmud_context_t *context, const opal_proc_t *proc,
                              rdmud_shm_address_t *address)
{
    (void) context;
    *address = theirs.address;
    return FUZZ_NEIGHBOUR == proc->proc_name.vpid;
}

bool rdmud_shm_attach(rdmud_shm_peer_t *peer, const rdmud_shm_address_t *address,
                      char why_not[RDMUD_TEXT_SIZE])
{
    (void) why_not;
    *peer = (rdmud_shm_peer_t){.ring = theirs.ring, .address = *address};
    return true;
}

void rdmud_shm_detach(rdmud_shm_peer_t *peer)
{
    FUZZ_CHECK(theirs.ring.segment == peer->ring.segment);
}

rdmud_shm_copy_t rdmud_shm_read(rdmud_shm_peer_t *peer, void *local, uint64_t remote, size_t length)
{
    (void) remote;
    peer->refusal = RDMUD_SHM_FORBIDDEN == copy_outcome ? EPERM : 0;
    memset(local, 0, length);
    return copy_outcome;
}
