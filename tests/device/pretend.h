/* A pretend GPU for Open MPI 5.0: the accelerator component `pretend`.
 *
 * Its addresses fault when the processor touches them, and cannot be pinned. Their bytes live in a
 * second mapping, the shadow, which only its copies and the tests' own checks use. */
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
    atomic_size_t copies;           /* to or from its memory */
    const void *_Atomic last_asker; /* the code that last asked where an address lies */
    atomic_bool is_broken;          /* then every copy fails */

    /* A call from any thread but these and the one that started MPI aborts the process. */
    void (*admit_thread)(void);
    /* Makes btl/self claim to reach device memory as btl/smcuda does, so that osc/rdma accepts a
     * window there. */
    void (*claim_rdma)(void);
} pretend_device_t;

#endif
