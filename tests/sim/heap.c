#include "tests/sim/heap.h"

#include <malloc.h>
#include <stdbool.h>
#include <string.h>

#include "tests/sim/check.h"

sim_heap_t sim_heap;

static bool refuse_request(size_t size)
{
    sim_heap.requests++;
    bool refuse = sim_heap.requests >= sim_heap.fail_from
                  && sim_heap.requests - sim_heap.fail_from < sim_heap.fail_count;
    refuse |= 0 != sim_heap.largest && size > sim_heap.largest;
    sim_heap.failures += refuse;
    return refuse;
}

static void *watch(void *block)
{
    SIM_CHECK(NULL != block, "out of memory");
    sim_heap.blocks++;
    sim_heap.bytes += malloc_usable_size(block);
    if (sim_heap.bytes > sim_heap.peak_bytes) {
        sim_heap.peak_bytes = sim_heap.bytes;
    }
    return block;
}

static void forget(void *block)
{
    if (NULL != block) {
        sim_heap.blocks--;
        sim_heap.bytes -= malloc_usable_size(block);
    }
}

/* The linker chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size),
    *__wrap_aligned_alloc(size_t alignment, size_t size);
void *__real_realloc(void *block, size_t size), *__wrap_realloc(void *block, size_t size);
void __real_free(void *block), __wrap_free(void *block);

void *__wrap_malloc(size_t size)
{
    if (refuse_request(size)) {
        return NULL;
    }
    /* Fresh pages are zero, which would hide a field that was never set. */
    return memset(watch(__real_malloc(size)), 0xa5, size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return refuse_request(count * size) ? NULL : watch(__real_calloc(count, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return refuse_request(size) ? NULL : watch(__real_aligned_alloc(alignment, size));
}

void *__wrap_realloc(void *block, size_t size)
{
    if (refuse_request(size)) {
        return NULL;
    }
    forget(block);
    return watch(__real_realloc(block, size));
}

void __wrap_free(void *block)
{
    forget(block);
    sim_scrap(block, malloc_usable_size(block));
}

void *sim_allocate(size_t size)
{
    void *block = __real_calloc(1, 0 == size ? 1 : size);
    SIM_CHECK(NULL != block, "out of memory");
    return block;
}

void *sim_allocate_dirty(size_t size)
{
    void *block = __real_malloc(0 == size ? 1 : size);
    SIM_CHECK(NULL != block, "out of memory");
    return block;
}

void *sim_resize(void *block, size_t size)
{
    void *resized = __real_realloc(block, size);
    SIM_CHECK(NULL != resized, "out of memory");
    return resized;
}

void sim_free(void *block)
{
    __real_free(block);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void sim_scrap(void *block, size_t size)
{
    if (NULL != block) {
        memset(block, 0xdd, size);
        sim_free(block);
    }
}
