/* A pretend GPU for Open MPI 5.0: the accelerator component `pretend`.
 *
 * Its addresses fault when the processor touches them. Their bytes live in a second mapping, the
 * shadow, which only its copies, the strict device and the tests' own checks use. An asynchronous
 * copy happens as late as it can: when its event is asked for the second time. */
#ifndef RDMUD_TESTS_DEVICE_PRETEND_H
#define RDMUD_TESTS_DEVICE_PRETEND_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define PRETEND_SIZE ((size_t) 1 << 30)

/* A program finds it by dlsym, as `pretend_device`. */
typedef struct pretend_device {
    unsigned char *memory;
    unsigned char *shadow;
    atomic_size_t copies; /* to or from its memory */
    atomic_size_t copied_bytes;
    atomic_size_t unfinished_copies; /* asynchronous ones */
    atomic_size_t allowed_copies;    /* so many more of those may finish */
    atomic_size_t freed_size;  /* a copy that touches the first so many bytes aborts the process */
    atomic_bool can_be_pinned; /* by the strict device; at first, if PRETEND_CAN_BE_PINNED is set */
    atomic_size_t pins;        /* that it has made */
    atomic_bool is_managed;
    const void *_Atomic last_asker; /* the code that last asked where an address lies */
    atomic_bool is_broken;          /* then every copy fails */

    /* A call from any thread but these and the one that started MPI aborts the process. */
    void (*admit_thread)(void);
    /* Makes btl/self claim to reach device memory as btl/smcuda does, so that osc/rdma accepts a
     * window there. */
    void (*claim_rdma)(void);
    /* Frees all its memory and allocates it again. The addresses stay, but the shadow and the
     * buffer id are new, so an earlier pin reaches the old bytes. */
    void (*reallocate)(void);
    /* For the strict device: where an adapter finds an address, or NULL if it cannot pin it. */
    void *(*pin)(const void *address);
} pretend_device_t;

#endif
