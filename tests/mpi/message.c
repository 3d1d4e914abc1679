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

static uint64_t seed_of(int sender, int receiver, uint64_t serial, size_t size)
{
    const uint64_t pair = ((uint64_t) sender << 32) + (uint64_t) receiver + 1;
    return scramble(scramble(scramble(pair) + serial) + size);
}

/* Writes the message's pattern, with the bits of `flip` inverted in every word. */
static void fill(const message_t *message, uint64_t flip)
{
    size_t offset = 0;
    for (; offset + WORD <= message->size; offset += WORD) {
        const uint64_t word = scramble(message->seed + offset) ^ flip;
        memcpy(message->bytes + offset, &word, WORD);
    }
    const uint64_t last = scramble(message->seed + offset) ^ flip;
    memcpy(message->bytes + offset, &last, message->size - offset);
}

message_t message_to(int peer, uint64_t serial, size_t size)
{
    const message_t message = {allocate(size), size, peer, seed_of(job.rank, peer, serial, size)};
    fill(&message, 0);
    count_payload(peer, size);
    return message;
}

message_t message_from(int peer, uint64_t serial, size_t size)
{
    const message_t message = {allocate(size + GUARD_SIZE), size, peer,
                               seed_of(peer, job.rank, serial, size)};
    fill(&message, UINT64_MAX);
    memset(message.bytes + size, GUARD_BYTE, GUARD_SIZE);
    return message;
}

static void verify_bytes(const message_t *message)
{
    for (size_t offset = 0; offset < message->size; offset += WORD) {
        const uint64_t wanted = scramble(message->seed + offset);
        uint64_t found = wanted;
        if (message->size - offset >= WORD) {
            memcpy(&found, message->bytes + offset, WORD);
        } else {
            memcpy(&found, message->bytes + offset, message->size - offset);
        }
        expect(wanted == found, "%zu bytes from rank %d hold %016llx at offset %zu, not %016llx",
               message->size, message->peer, (unsigned long long) found, offset,
               (unsigned long long) wanted);
    }
    for (size_t i = 0; i < GUARD_SIZE; i++) {
        expect(GUARD_BYTE == message->bytes[message->size + i],
               "%zu bytes from rank %d overran their buffer", message->size, message->peer);
    }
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
    verify_bytes(message);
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
