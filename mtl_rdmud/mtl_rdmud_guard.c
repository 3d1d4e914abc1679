#include "mtl_rdmud/mtl_rdmud_guard.h"

#include <sched.h>

enum {
    SLOT_BITS = 6
};

typedef void (*completion_t)(mca_mtl_request_t *request);

/* Completions under way, by the hash of their request: that may be reused before one returns. */
static struct {
    _Alignas(RDMUD_APART) atomic_int count;
} slots[1 << SLOT_BITS];
static _Thread_local int own_completions;

/* pml/cm has one of each for all its sends. */
static _Atomic completion_t pml_complete;
static _Atomic ompi_request_start_fn_t pml_start;
static _Atomic ompi_request_free_fn_t pml_free;

static atomic_int *slot_of(const ompi_request_t *request)
{
    return &slots[(uintptr_t) request * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS)].count;
}

static void await_completion(const ompi_request_t *request)
{
    /* A completion's own callbacks may start and free requests. */
    while (0 == own_completions && 0 != atomic_load(slot_of(request))) {
        (void) sched_yield();
    }
}

static void guarded_complete(mca_mtl_request_t *request)
{
    atomic_int *slot = slot_of(request->ompi_req);
    atomic_fetch_add(slot, 1);
    own_completions++;
    pml_complete(request);
    own_completions--;
    atomic_fetch_sub(slot, 1);
}

/* MPI_Startall passes together the requests that have the same function here. */
static int guarded_start(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        await_completion(requests[i]);
    }
    return pml_start(count, requests);
}

static int guarded_free(ompi_request_t **request)
{
    await_completion(*request);
    return pml_free(request);
}

#define REPLACE(place, original, replacement)          \
    if ((replacement) != (place) && NULL != (place)) { \
        if ((place) != (original)) {                   \
            (original) = (place);                      \
        }                                              \
        (place) = (replacement);                       \
    }

void mtl_guard_completion(mtl_request_t *send)
{
    REPLACE(send->super.completion_callback, pml_complete, guarded_complete)
    REPLACE(send->super.ompi_req->req_start, pml_start, guarded_start)
    REPLACE(send->super.ompi_req->req_free, pml_free, guarded_free)
}
