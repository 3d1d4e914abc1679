/* Messages whose every byte the receiver can predict. */
#include "tests/mpi/cases.h"

#include <stdlib.h>
#include <string.h>

enum {
    GUARD_SIZE = 32,
    GUARD_BYTE = 0xA5,
    WORD = sizeof(uint64_t)
};

static uint64_t scramble(uint64_t value)
{
    value = (value ^ (value >> 31)) * 0x9E3779B97F4A7C15U;
    return value ^ (value >> 29);
}

uint64_t pattern_seed(int sender, int receiver, uint64_t serial, size_t size)
{
    const uint64_t pair = ((uint64_t) sender << 32) + (uint64_t) receiver + 1;
    return scramble(scramble(scramble(pair) + serial) + size);
}

/* Writes the pattern, with the bits of `flip` inverted in every word. */
static void fill(unsigned char *bytes, size_t size, uint64_t seed, uint64_t flip)
{
    size_t offset = 0;
    for (; offset + WORD <= size; offset += WORD) {
        const uint64_t word = scramble(seed + offset) ^ flip;
        memcpy(bytes + offset, &word, WORD);
    }
    const uint64_t last = scramble(seed + offset) ^ flip;
    memcpy(bytes + offset, &last, size - offset);
}

void pattern_write(void *bytes, size_t size, uint64_t seed)
{
    fill(bytes, size, seed, 0);
}

void pattern_check(const void *bytes, size_t size, uint64_t seed, const char *what)
{
    for (size_t offset = 0; offset < size; offset += WORD) {
        const uint64_t wanted = scramble(seed + offset);
        uint64_t found = wanted;
        if (size - offset >= WORD) {
            memcpy(&found, (const char *) bytes + offset, WORD);
        } else {
            memcpy(&found, (const char *) bytes + offset, size - offset);
        }
        expect(wanted == found, "%s: %zu bytes hold %016llx at offset %zu, not %016llx", what, size,
               (unsigned long long) found, offset, (unsigned long long) wanted);
    }
}

message_t message_to(int peer, uint64_t serial, size_t size)
{
    message_t message = {.bytes = allocate(size), .size = size, .peer = peer};
    message_refill(&message, serial);
    return message;
}

void message_refill(message_t *message, uint64_t serial)
{
    message->seed = pattern_seed(job.rank, message->peer, serial, message->size);
    pattern_write(message->bytes, message->size, message->seed);
    count_payload(message->peer, message->size);
}

message_t message_from(int peer, uint64_t serial, size_t size)
{
    message_t message = {.bytes = allocate(size + GUARD_SIZE), .size = size, .peer = peer};
    memset(message.bytes + size, GUARD_BYTE, GUARD_SIZE);
    message_reuse(&message, serial);
    return message;
}

void message_reuse(message_t *message, uint64_t serial)
{
    message->seed = pattern_seed(message->peer, job.rank, serial, message->size);
    fill(message->bytes, message->size, message->seed, UINT64_MAX);
}

static void verify_guard(const message_t *message)
{
    for (size_t i = 0; i < GUARD_SIZE; i++) {
        expect(GUARD_BYTE == message->bytes[message->size + i],
               "%zu bytes from rank %d overran their buffer", message->size, message->peer);
    }
}

void message_expect_untouched(const message_t *message, size_t offset)
{
    unsigned char *fresh = allocate(message->size);
    fill(fresh, message->size, message->seed, UINT64_MAX);
    for (size_t i = offset; i < message->size; i++) {
        expect(fresh[i] == message->bytes[i], "byte %zu of %zu was written, past the %zu allowed",
               i, message->size, offset);
    }
    free(fresh);
    verify_guard(message);
}

void message_verify(message_t *message, const MPI_Status *status)
{
    if (NULL != status) {
        int count;
        MPI_Get_count(status, MPI_BYTE, &count);
        expect(message->peer == status->MPI_SOURCE && message->size == (size_t) count,
               "got %d bytes from rank %d, not %zu from rank %d", count, status->MPI_SOURCE,
               message->size, message->peer);
    }
    pattern_check(message->bytes, message->size, message->seed, "a message");
    verify_guard(message);
    message_free(message);
}

void message_free(message_t *message)
{
    /* A transport that still reads a buffer it has given back must not find the right bytes. */
    explicit_bzero(message->bytes, message->size);
    free(message->bytes);
    message->bytes = NULL;
}

void send_message(int peer, int tag, uint64_t serial, size_t size)
{
    message_t message = message_to(peer, serial, size);
    MPI_Send(MESSAGE_ARGS(message, tag));
    message_free(&message);
}

void receive_message(int peer, int tag, uint64_t serial, size_t size)
{
    MPI_Status status;
    message_t message = message_from(peer, serial, size);
    MPI_Recv(MESSAGE_ARGS(message, tag), &status);
    message_verify(&message, &status);
}

void exchange_messages(int to, int from, int tag, uint64_t serial, size_t size)
{
    MPI_Request request;
    MPI_Status status;
    message_t message = message_from(from, serial, size);
    MPI_Irecv(MESSAGE_ARGS(message, tag), &request);
    send_message(to, tag, serial, size);
    MPI_Wait(&request, &status);
    message_verify(&message, &status);
}
