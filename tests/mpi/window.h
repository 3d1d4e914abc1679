/* A window of any flavour, behind one way of addressing it. */
#ifndef RDMUD_TESTS_MPI_WINDOW_H
#define RDMUD_TESTS_MPI_WINDOW_H

#include "tests/mpi/cases.h"

typedef enum flavour {
    FLAVOUR_CREATE,
    FLAVOUR_ALLOCATE,
    FLAVOUR_DYNAMIC,
    FLAVOUR_SHARED, /* among the ranks of each host; the others span the job */
    FLAVOUR_COUNT
} flavour_t;

typedef struct window {
    MPI_Win handle;
    MPI_Comm comm;
    int rank;
    int size;
    flavour_t flavour;
    unsigned char *bytes;
    MPI_Aint *start; /* the displacement of each rank's first byte */
} window_t;

/* Collective. The memory is zeroed. */
window_t window_open(flavour_t flavour, size_t size, MPI_Info info);
void window_close(window_t *window);

/* Collective. Between the two, each rank may use its own memory and no other rank does. */
void window_begin_local(const window_t *window);
void window_end_local(const window_t *window);

/* As count_payload(), unless Open MPI may reach that rank's memory without a transport. */
void window_count_payload(const window_t *window, int rank, size_t bytes);

#endif
