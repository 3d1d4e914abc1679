/* A ring in which a sender leaves headers of its own making among its proper records. Whatever the
 * owner is shown must lie within the segment, of whose bounds the sanitizer knows nothing. */
#include "tests/fuzz/links.h"

#include "link/shm/shm.h"

#include <sys/stat.h>

static void send_record(rdmud_shm_peer_t *peer, fuzz_input_t *input)
{
    size_t length = fuzz_scaled(input, 10) % (peer->ring.max_length + 1);
    void *room = rdmud_shm_reserve(peer, length);
    if (NULL != room) {
        memset(room, fuzz_byte(input), length);
        rdmud_shm_commit(peer, length, 0);
    }
}

/* At the place where the owner looks next. */
static void forge_header(const rdmud_shm_t *shm, fuzz_input_t *input)
{
    rdmud_shm_header_t header = {.stamp = rdmud_shm_stamp_at(&shm->ring, shm->head)};
    header.length = fuzz_scaled(input, 12);
    header.lines = rdmud_shm_span(header.length) / RDMUD_SHM_LINE;
    fuzz_spoil(input, &header, sizeof(header));
    *rdmud_shm_word_at(&shm->ring, shm->head) = header.word;
}

static void take_record(rdmud_shm_t *shm, size_t segment_bytes)
{
    rdmud_shm_record_t record;
    if (RDMUD_SHM_READY != rdmud_shm_peek(shm, &record)) {
        return;
    }
    uint64_t head = shm->head;
    size_t offset = (size_t) ((const char *) record.data - (const char *) shm->ring.segment);
    FUZZ_CHECK(offset >= sizeof(rdmud_shm_segment_t) && offset + record.length <= segment_bytes);
    FUZZ_CHECK(0 == offset % sizeof(uint64_t) && record.length <= shm->ring.max_length);
    rdmud_shm_consume(shm);
    FUZZ_CHECK(shm->head - head >= rdmud_shm_span(record.length));
}

void fuzz_ring(fuzz_input_t *input)
{
    rdmud_shm_t shm;
    rdmud_shm_peer_t peer;
    struct stat segment;
    char why_not[RDMUD_TEXT_SIZE];
    FUZZ_CHECK(rdmud_shm_open(&shm, RDMUD_SHM_MIN_RING, why_not));
    FUZZ_CHECK(rdmud_shm_attach(&peer, &shm.address, why_not));
    FUZZ_CHECK(0 == fstat(shm.address.descriptor, &segment));
    while (0 != input->size) {
        unsigned step = fuzz_below(input, 4);
        if (0 == step) {
            send_record(&peer, input);
        } else if (1 == step) {
            forge_header(&shm, input);
        } else {
            take_record(&shm, (size_t) segment.st_size);
        }
    }
    rdmud_shm_detach(&peer);
    rdmud_shm_close(&shm);
}
