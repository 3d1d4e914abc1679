/* Preloaded after ThreadSanitizer's runtime, to keep it from judging Open MPI's free lists.
 *
 * Open MPI hands requests and descriptors from thread to thread by atomics and fences that the
 * sanitizer does not see, so every reuse would look like a race. A suppression cannot say this: it
 * goes by call stacks, and Open MPI is on the stack of nearly all that rdmud does. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* The sanitizer's. */
void AnnotateBenignRaceSized(const char *file, int line, const volatile void *memory, size_t size,
                             const char *description);
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *));

/* Open MPI's, which this one stands in front of. */
typedef int grow_t(void *list, size_t count, void **item);
grow_t opal_free_list_grow_st;

static _Thread_local bool is_growing __attribute__((tls_model("initial-exec")));

int opal_free_list_grow_st(void *list, size_t count, void **item)
{
    grow_t *grow = (grow_t *) dlsym(RTLD_NEXT, "opal_free_list_grow_st");
    is_growing = true;
    const int status = grow(list, count, item);
    is_growing = false;
    return status;
}

/* pml/cm would keep this one's request on the stack, and not in a free list. */
int MPI_Recv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    MPI_Request request;
    MPI_Irecv(buffer, count, type, source, tag, comm, &request);
    return MPI_Wait(&request, status);
}

static void on_malloc(const volatile void *memory, size_t size)
{
    if (is_growing) {
        is_growing = false; /* The first block holds all the new items. */
        AnnotateBenignRaceSized(__FILE__, __LINE__, memory, size, "a free list of Open MPI");
    }
}

static void on_free(const volatile void *memory)
{
    (void) memory;
}

__attribute__((constructor)) static void watch_allocations(void)
{
    __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}
