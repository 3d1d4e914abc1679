/* Datatypes with holes, sent to each other, to plain bytes and to too little room. The expected
 * layout comes from a table of blocks, not from MPI's own packing. */
#include "tests/mpi/cases.h"

#include <stdlib.h>
#include <string.h>

enum {
    TAG = 4,
    MAX_BLOCKS = 3,
    HOLE_BYTE = 0x5A,
    ELEMENT_SIZE = 24 /* of the data in one element of every layout */
};

typedef struct layout {
    MPI_Datatype type;
    size_t extent;
    struct {
        size_t offset;
        size_t size;
    } blocks[MAX_BLOCKS]; /* in sending order */
} layout_t;

static layout_t committed(layout_t layout, MPI_Datatype type)
{
    MPI_Type_create_resized(type, 0, (MPI_Aint) layout.extent, &layout.type);
    MPI_Type_commit(&layout.type);
    MPI_Type_free(&type);
    return layout;
}

/* Its data starts after its lower bound. */
static layout_t shifted_layout(void)
{
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(1, ELEMENT_SIZE, (MPI_Aint[]){8}, MPI_BYTE, &type);
    return committed((layout_t){.extent = 32, .blocks = {{8, ELEMENT_SIZE}}}, type);
}

static layout_t plain_layout(void)
{
    MPI_Datatype type;
    MPI_Type_contiguous(ELEMENT_SIZE, MPI_BYTE, &type);
    return committed((layout_t){.extent = ELEMENT_SIZE, .blocks = {{0, ELEMENT_SIZE}}}, type);
}

static layout_t vector_layout(void)
{
    MPI_Datatype type;
    MPI_Type_vector(3, 8, 11, MPI_BYTE, &type);
    return committed((layout_t){.extent = 33, .blocks = {{0, 8}, {11, 8}, {22, 8}}}, type);
}

static layout_t backward_layout(void)
{
    MPI_Datatype type;
    MPI_Type_indexed(3, (int[]){1, 16, 7}, (int[]){39, 15, 2}, MPI_BYTE, &type);
    return committed((layout_t){.extent = 40, .blocks = {{39, 1}, {15, 16}, {2, 7}}}, type);
}

static layout_t struct_layout(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){4, 2, 1}, (MPI_Aint[]){0, 8, 28},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_INT32_T}, &type);
    return committed((layout_t){.extent = 40, .blocks = {{0, 4}, {8, 16}, {28, 4}}}, type);
}

/* A new array of `count` elements, holding `packed` in its blocks. */
static unsigned char *spread(const layout_t *layout, size_t count, const unsigned char *packed)
{
    unsigned char *array = allocate(count * layout->extent);
    memset(array, HOLE_BYTE, count * layout->extent);
    for (size_t i = 0; i < count; i++) {
        for (size_t b = 0; b < MAX_BLOCKS; b++) {
            const size_t size = layout->blocks[b].size;
            memcpy(array + i * layout->extent + layout->blocks[b].offset, packed, size);
            packed += size;
        }
    }
    return array;
}

/* Undoes spread(), and checks that the holes are untouched. */
static void gather(const layout_t *layout, size_t count, unsigned char *array,
                   unsigned char *packed)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t b = 0; b < MAX_BLOCKS; b++) {
            const size_t size = layout->blocks[b].size;
            unsigned char *block = array + i * layout->extent + layout->blocks[b].offset;
            memcpy(packed, block, size);
            memset(block, HOLE_BYTE, size);
            packed += size;
        }
    }
    for (size_t offset = 0; offset < count * layout->extent; offset++) {
        expect(HOLE_BYTE == array[offset], "the hole at offset %zu was written", offset);
    }
    free(array);
}

/* Open MPI describes the buffer of a persistent request in another way than that of a plain one. */
static void exchange_persistent(const void *source, MPI_Datatype from, void *target,
                                MPI_Datatype to, int count, MPI_Status *status)
{
    MPI_Request requests[2];
    MPI_Recv_init(target, count, to, job.partner, TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(source, count, from, job.partner, TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Wait(&requests[0], status);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void exchange(const layout_t *from, const layout_t *to, uint64_t serial, size_t count)
{
    MPI_Status status;
    message_t out = message_to(job.partner, serial, count * ELEMENT_SIZE);
    message_t in = message_from(job.partner, serial, count * ELEMENT_SIZE);
    unsigned char *source = spread(from, count, out.bytes);
    unsigned char *target = spread(to, count, in.bytes);

    if (job.leads) {
        MPI_Sendrecv(source, (int) count, from->type, job.partner, TAG, target, (int) count,
                     to->type, job.partner, TAG, MPI_COMM_WORLD, &status);
    } else {
        exchange_persistent(source, from->type, target, to->type, (int) count, &status);
    }
    gather(to, count, target, in.bytes);
    message_verify(&in, &status);
    message_free(&out);
    free(source);
}

TEST_CASE(datatypes)
{
    /* The struct comes last. Its signature is not bytes, so it is received only as itself. */
    layout_t layouts[] = {plain_layout(), shifted_layout(), vector_layout(), backward_layout(),
                          struct_layout()};
    const size_t last = COUNT_OF(layouts) - 1;
    const size_t sizes[] = {0, ELEMENT_SIZE, 240, 1500, 10 * KIB, 70 * KIB, 600 * KIB, 5 * MIB};
    uint64_t serial = 0;

    for (size_t s = 0; s < COUNT_OF(sizes) && sizes[s] <= job.max_size; s++) {
        const size_t count = sizes[s] / ELEMENT_SIZE;
        for (size_t i = 0; i < last; i++) {
            exchange(&layouts[i], &layouts[(i + 1) % last], serial++, count);
        }
        exchange(&layouts[last], &layouts[last], serial++, count);
    }
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        MPI_Type_free(&layouts[i].type);
    }
}

/* Sends `sent` elements to a receive for `room`, which must take those and write nothing else. */
static void truncate_into(const layout_t *layout, uint64_t serial, size_t sent, size_t room,
                          bool is_posted)
{
    MPI_Request send;
    MPI_Request receive;
    message_t out = message_to(job.partner, serial, sent * ELEMENT_SIZE);
    message_t in = message_from(job.partner, serial, sent * ELEMENT_SIZE);
    unsigned char *target = spread(layout, sent, in.bytes);

    if (!is_posted) {
        MPI_Isend(MESSAGE_ARGS(out, TAG), &send);
        MPI_Probe(job.partner, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Irecv(target, (int) room, layout->type, job.partner, TAG, MPI_COMM_WORLD, &receive);
    if (is_posted) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Isend(MESSAGE_ARGS(out, TAG), &send);
    }
    int class;
    MPI_Error_class(MPI_Wait(&receive, MPI_STATUS_IGNORE), &class);
    expect(MPI_ERR_TRUNCATE == class, "%zu elements into %zu gave the error %d", sent, room, class);
    expect(MPI_SUCCESS == MPI_Wait(&send, MPI_STATUS_IGNORE), "the truncated send failed");
    exchange_messages(job.partner, job.partner, TAG, serial + 1, capped(20 * KIB));

    gather(layout, sent, target, in.bytes);
    pattern_check(in.bytes, room * ELEMENT_SIZE, in.seed, "a truncated message");
    message_expect_untouched(&in, room * ELEMENT_SIZE);
    discount_payload(job.partner, (sent - room) * ELEMENT_SIZE); /* the rest need not travel */
    message_free(&in);
    message_free(&out);
}

static void truncate_each_way(layout_t layout, size_t size)
{
    static uint64_t serial;
    const size_t sent = capped(size) / ELEMENT_SIZE;
    /* No room at all is contiguous, whatever the type. */
    const size_t rooms[] = {ELEMENT_SIZE == layout.extent ? 0 : 2, 1, sent / 2, sent - 1};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < 2 * COUNT_OF(rooms); i++, serial += 2) {
        truncate_into(&layout, serial, sent, rooms[i / 2], 0 == i % 2);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Type_free(&layout.type);
}

/* When one request of several fails, Open MPI frees each whose status holds an error. The pending
 * receive here reuses a request that has just failed. */
static void truncate_beside_pending(void)
{
    const int sent[2] = {job.rank, job.rank};
    int got[2] = {-1, -1};
    int index = -1;
    MPI_Request receives[2];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Send(sent, 2, MPI_INT, job.partner, 0, comm);
    MPI_Send(sent, 2, MPI_INT, job.partner, 0, comm);
    int error = MPI_Recv(&got[0], 1, MPI_INT, job.partner, 0, comm, MPI_STATUS_IGNORE);
    expect(MPI_SUCCESS != error, "two numbers fitted into one");
    MPI_Irecv(&got[1], 1, MPI_INT, job.partner, 1, comm, &receives[1]);
    MPI_Irecv(&got[0], 1, MPI_INT, job.partner, 0, comm, &receives[0]);
    error = MPI_Waitany(2, receives, &index, MPI_STATUS_IGNORE);
    expect(MPI_SUCCESS != error && 0 == index, "request %d gave the error %d", index, error);
    expect(MPI_REQUEST_NULL != receives[1], "a pending receive was freed with a failed one");
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(sent, 1, MPI_INT, job.partner, 1, comm);
    MPI_Wait(&receives[1], MPI_STATUS_IGNORE);
    expect(job.partner == got[1], "the pending receive got %d", got[1]);
    MPI_Comm_free(&comm);
}

TEST_CASE(truncation)
{
    truncate_beside_pending();
    truncate_each_way(plain_layout(), 100);
    truncate_each_way(plain_layout(), 3000);
    truncate_each_way(vector_layout(), 3000);
    truncate_each_way(vector_layout(), 300 * KIB);
}

/* Apart from the others, since this is where ob1 may use a get. */
TEST_CASE(truncation_long)
{
    truncate_each_way(plain_layout(), 600 * KIB);
}
