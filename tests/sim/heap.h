/* Watches the heap of the code under test, and fails its allocations on request. Programs are
 * linked with --wrap for the allocator's functions; the simulator itself goes round the watch. */
#ifndef SIM_HEAP_H
#define SIM_HEAP_H

#include <stddef.h>
#include <stdint.h>

typedef struct sim_heap {
    size_t blocks; /* live */
    size_t bytes;  /* live, as the allocator rounded them */
    size_t peak_bytes;
    uint64_t requests;

    /* Requests are numbered from 1; `fail_count` of them fail, from number `fail_from` on. */
    uint64_t fail_from;
    uint64_t fail_count;
    size_t largest; /* larger requests fail too; 0: none is too large */
    uint64_t failures;
} sim_heap_t;

extern sim_heap_t sim_heap;

/* Unwatched, and only the first zeroes. None returns NULL. */
void *sim_allocate(size_t size);
void *sim_allocate_dirty(size_t size);
void *sim_resize(void *block, size_t size);
void sim_free(void *block);

/* Overwrites the block first, so that a stale read shows without a sanitizer too. */
void sim_scrap(void *block, size_t size);

#endif
