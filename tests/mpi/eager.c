/* Standard sends that complete before their receives are posted. MPI does not promise that, but
 * many programs rely on it up to the size at which btl/tcp does it. */
#include "tests/mpi/cases.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_EAGER = 64000,
    DATA_TAG = 2,
    BLOCK = 4, /* bytes between the gaps of a message that has them */
    MOST_SIZES = 128,
    PATIENCE_SECONDS = 60,
};

static int serial;

/* Small sizes, those around each power of two, a spread of others, and the largest. */
static size_t list_sizes(size_t sizes[MOST_SIZES])
{
    const size_t largest = capped(LARGEST_EAGER);
    size_t count = 0;
    for (size_t power = 1; power < largest; power *= 2) {
        sizes[count++] = power - 1;
        sizes[count++] = power;
        sizes[count++] = power + 1;
    }
    for (size_t size = 1400; size < largest; size += 2711) {
        sizes[count++] = size;
    }
    sizes[count++] = largest - 1;
    sizes[count++] = largest;
    return count;
}

/* Spreads the message over twice the room, and returns the type that picks it out of that. */
static MPI_Datatype spread(const message_t *message, unsigned char *room)
{
    const size_t blocks = message->size / BLOCK;
    for (size_t i = 0; i < message->size; i++) {
        room[i + i / BLOCK * BLOCK] = message->bytes[i];
    }
    MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_BYTE};
    MPI_Datatype type;
    MPI_Type_vector((int) blocks, BLOCK, 2 * BLOCK, MPI_BYTE, &parts[0]);
    MPI_Type_create_struct(2, (int[]){1, (int) (message->size % BLOCK)},
                           (MPI_Aint[]){0, (MPI_Aint) (2 * blocks * BLOCK)}, parts, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&parts[0]);
    return type;
}

static void send_and_complete(size_t size, bool blocks, bool has_gaps)
{
    message_t message = message_to(job.partner, (uint64_t) serial, size);
    unsigned char *room = allocate(2 * size);
    MPI_Datatype type = has_gaps ? spread(&message, room) : MPI_BYTE;
    const void *bytes = has_gaps ? room : message.bytes;
    const int count = has_gaps ? 1 : (int) size;
    if (blocks) {
        MPI_Send(bytes, count, type, job.partner, DATA_TAG, MPI_COMM_WORLD);
    } else {
        MPI_Request request;
        MPI_Isend(bytes, count, type, job.partner, DATA_TAG, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (has_gaps) {
        MPI_Type_free(&type);
    }
    memset(room, 0, 2 * size);
    free(room);
    message_free(&message);
}

/* The receiver makes progress, but posts nothing until the sender says that its send is complete.
 */
static void try_send(size_t size, bool blocks, bool has_gaps)
{
    if (job.leads) {
        send_and_complete(size, blocks, has_gaps);
        send_message(job.partner, DATA_TAG + 1, (uint64_t) serial, 0);
    } else {
        const double start = MPI_Wtime();
        for (int is_complete = 0; !is_complete;) {
            MPI_Iprobe(job.partner, DATA_TAG + 1, MPI_COMM_WORLD, &is_complete, MPI_STATUS_IGNORE);
            expect(is_complete || MPI_Wtime() - start < PATIENCE_SECONDS,
                   "%s of %zu bytes %s gaps waits for its receive",
                   blocks ? "MPI_Send" : "MPI_Isend", size, has_gaps ? "with" : "without");
        }
        receive_message(job.partner, DATA_TAG + 1, (uint64_t) serial, 0);
        receive_message(job.partner, DATA_TAG, (uint64_t) serial, size);
    }
    serial++;
}

/* The largest size goes first, so that one such send is also the first contact. */
TEST_CASE(eager)
{
    size_t sizes[MOST_SIZES];
    for (size_t i = list_sizes(sizes); i-- > 0;) {
        for (int form = 0; form < 4; form++) {
            try_send(sizes[i], form & 1, form & 2);
        }
        job.leads = !job.leads;
    }
    job.leads = job.rank < job.partner;
}
