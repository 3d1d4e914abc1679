#include "workarounds/mtl/request_guard.h"

#include <sched.h>

enum {
    SLOT_BITS = 6
};

typedef void (*completion_t)(mca_mtl_request_t *request);

/* Counts the completions and frees that are under way. The counts are found by a hash of the
 * request's address, and not kept in the request, which may be reused before a call returns. */
typedef struct slot {
    _Alignas(RDMUD_FALSE_SHARING_SIZE) atomic_int completions;
    atomic_int frees;
} slot_t;

static slot_t slots[1 << SLOT_BITS];
/* A completion's callbacks may start, free and complete other requests. Such nested calls must not
 * wait, or the thread could wait for itself. */
static _Thread_local int own_calls;

/* The functions that were replaced. pml/cm uses the same three for all its sends. */
static _Atomic completion_t pml_complete;
static _Atomic ompi_request_start_fn_t pml_start;
static _Atomic ompi_request_free_fn_t pml_free;

static slot_t *slot_of(const ompi_request_t *request)
{
    return &slots[(uintptr_t) request * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS)];
}

static bool must_await(const atomic_int *count)
{
    return 0 == own_calls && 0 != atomic_load(count);
}

static void await(const atomic_int *count)
{
    while (must_await(count)) {
        (void) sched_yield();
    }
}

static void guarded_complete(mca_mtl_request_t *request)
{
    slot_t *slot = slot_of(request->ompi_req);
    atomic_fetch_add(&slot->completions, 1);
    await(&slot->frees);
    own_calls++;
    pml_complete(request);
    own_calls--;
    atomic_fetch_sub(&slot->completions, 1);
}

/* MPI_Startall passes together the requests that have the same function here. */
static int guarded_start(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        await(&slot_of(requests[i])->completions);
    }
    return pml_start(count, requests);
}

/* If a free and a completion begin together, the free waits for the completion. */
static int guarded_free(ompi_request_t **request)
{
    slot_t *slot = slot_of(*request);
    atomic_fetch_add(&slot->frees, 1);
    while (must_await(&slot->completions)) {
        atomic_fetch_sub(&slot->frees, 1);
        await(&slot->completions);
        atomic_fetch_add(&slot->frees, 1);
    }
    own_calls++;
    int result = pml_free(request);
    own_calls--;
    atomic_fetch_sub(&slot->frees, 1);
    return result;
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
