/* How two ranks of one host wait for each other without making MPI progress. */
#ifndef RDMUD_BENCH_MEETING_H
#define RDMUD_BENCH_MEETING_H

#include <stdatomic.h>
#include <stddef.h>

/* Both ranks get the same `size` bytes, at first zero. The file must be new or empty. */
void *share_memory(const char *path, size_t size);

/* A barrier. `visits` is shared, and counts the times that either rank has come. */
void meet(atomic_long *visits);

#endif
