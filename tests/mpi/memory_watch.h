/* Counts the memory that rdmud holds in a real job, without asking rdmud. Link memory_watch.c into
 * a program, or preload BUILD/tests/mpi/.libs/memory_watch.so. It needs glibc.
 *
 * A block or a mapping is rdmud's if its code asked for it, directly or through libopen-pal (free
 * lists, hash tables) or rdma-core (queues, address handles). Blocks count with malloc's overhead.
 * Left out are the kernel's socket buffers, the helper thread's stack, and the shared-memory rings
 * of other processes, which count at their owners. */
#ifndef RDMUD_TESTS_MPI_MEMORY_WATCH_H
#define RDMUD_TESTS_MPI_MEMORY_WATCH_H

#include <stddef.h>

typedef struct memory_use {
    size_t bytes;
    size_t peak_bytes;  /* since the previous reading */
    size_t allocations; /* so far */
} memory_use_t;

/* Weak, and so NULL in a program that runs without the watch. */
__attribute__((weak)) memory_use_t memory_watch_read(void);

#endif
