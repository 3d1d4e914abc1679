#include "tests/device/buffer.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    GAP_SIZE = 24,
    GUARD_SIZE = 64,
    FILLER = 0xA5,
    WARMING_ROUNDS = 100,
};

pretend_device_t *device(void)
{
    pretend_device_t *found = dlsym(RTLD_DEFAULT, "pretend_device");
    expect(NULL != found && NULL != found->memory, "the pretend device is not in use");
    return found;
}

static size_t span_of(layout_t layout)
{
    return layout.size + (layout.has_gaps ? layout.size / BLOCK_SIZE * GAP_SIZE : 0);
}

/* Writes the guards, the gaps and the data. */
static void paint(unsigned char *bytes, layout_t layout, uint64_t seed)
{
    memset(bytes - GUARD_SIZE, FILLER, span_of(layout) + 2 * GUARD_SIZE);
    if (!layout.has_gaps) {
        pattern_write(bytes, layout.size, seed);
        return;
    }
    for (size_t block = 0; block < layout.size / BLOCK_SIZE; block++) {
        pattern_write(bytes + block * (BLOCK_SIZE + GAP_SIZE), BLOCK_SIZE,
                      seed + block * BLOCK_SIZE);
    }
}

/* Device memory is never reused, and a job does not need so much of it that this matters. */
buffer_t buffer_make(layout_t layout, uint64_t seed)
{
    static atomic_size_t used;
    buffer_t buffer = {.layout = layout, .count = (int) layout.size, .type = MPI_BYTE};
    const size_t room = (span_of(layout) / GUARD_SIZE + 3) * GUARD_SIZE;
    if (layout.is_on_device) {
        const size_t start = atomic_fetch_add(&used, room);
        expect(start + room <= PRETEND_SIZE, "the device is full");
        buffer.address = device()->memory + start + GUARD_SIZE;
        buffer.bytes = device()->shadow + start + GUARD_SIZE;
    } else {
        buffer.address = buffer.bytes = (unsigned char *) allocate(room) + GUARD_SIZE;
    }
    if (layout.has_gaps) {
        buffer.count = 1;
        MPI_Type_vector((int) (layout.size / BLOCK_SIZE), BLOCK_SIZE, BLOCK_SIZE + GAP_SIZE,
                        MPI_BYTE, &buffer.type);
        MPI_Type_commit(&buffer.type);
    }
    paint(buffer.bytes, layout, seed);
    return buffer;
}

static void check_filler(const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        expect(FILLER == bytes[i], "a gap or a guard was written");
    }
}

void buffer_check(const buffer_t *buffer, uint64_t seed)
{
    const layout_t layout = buffer->layout;
    const char *what = layout.is_on_device ? "a device buffer" : "a host buffer";
    check_filler(buffer->bytes - GUARD_SIZE, GUARD_SIZE);
    check_filler(buffer->bytes + span_of(layout), GUARD_SIZE);
    if (!layout.has_gaps) {
        pattern_check(buffer->bytes, layout.size, seed, what);
        return;
    }
    for (size_t block = 0; block < layout.size / BLOCK_SIZE; block++) {
        const unsigned char *bytes = buffer->bytes + block * (BLOCK_SIZE + GAP_SIZE);
        pattern_check(bytes, BLOCK_SIZE, seed + block * BLOCK_SIZE, what);
        check_filler(bytes + BLOCK_SIZE, GAP_SIZE);
    }
}

void buffer_free(buffer_t *buffer)
{
    if (buffer->layout.has_gaps) {
        MPI_Type_free(&buffer->type);
    }
    if (!buffer->layout.is_on_device) {
        free(buffer->bytes - GUARD_SIZE);
    }
}

void warm_up(void)
{
    for (int round = 0; round < WARMING_ROUNDS; round++) {
        exchange_messages(job.partner, job.partner, 0, (uint64_t) round, 8);
    }
}
