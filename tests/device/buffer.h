/* Buffers on the pretend device or on the host, behind one way of filling and checking them. */
#ifndef RDMUD_TESTS_DEVICE_BUFFER_H
#define RDMUD_TESTS_DEVICE_BUFFER_H

#include "tests/device/pretend.h"
#include "tests/mpi/cases.h"

/* Ends the job if Open MPI has not loaded it. */
pretend_device_t *device(void);

typedef struct layout {
    bool is_on_device;
    bool has_gaps; /* then `size` must be a multiple of BLOCK_SIZE */
    size_t size;   /* of the data */
} layout_t;

enum {
    BLOCK_SIZE = 1000 /* between gaps: whole longs, which the ends of chunks and packets cut */
};

typedef struct buffer {
    layout_t layout;
    void *address;        /* for MPI */
    unsigned char *bytes; /* the same memory, for the test */
    int count;
    MPI_Datatype type;
} buffer_t;

/* MPI's three arguments. */
#define BUFFER_ARGS(buffer) (buffer).address, (buffer).count, (buffer).type

/* Its data is the pattern of `seed`. Any thread may call these. */
buffer_t buffer_make(layout_t layout, uint64_t seed);
/* Checks the data against the pattern, and that the gaps and a guard on each side are unwritten. */
void buffer_check(const buffer_t *buffer, uint64_t seed);
void buffer_free(buffer_t *buffer);

/* Makes the partners busy enough to open a connection, where they can have one. */
void warm_up(void);

#endif
