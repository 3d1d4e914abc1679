#include "tests/mpi/window.h"

#include <stdlib.h>
#include <string.h>

/* Returns the displacement of the first byte. */
static MPI_Aint expose(window_t *window, MPI_Aint size, MPI_Info info)
{
    MPI_Aint start = 0;
    if (FLAVOUR_ALLOCATE == window->flavour) {
        MPI_Win_allocate(size, 1, info, window->comm, &window->bytes, &window->handle);
    } else if (FLAVOUR_SHARED == window->flavour) {
        MPI_Win_allocate_shared(size, 1, info, window->comm, &window->bytes, &window->handle);
    } else if (FLAVOUR_CREATE == window->flavour) {
        window->bytes = allocate((size_t) size);
        MPI_Win_create(window->bytes, size, 1, info, window->comm, &window->handle);
    } else {
        window->bytes = allocate((size_t) size);
        MPI_Win_create_dynamic(info, window->comm, &window->handle);
        MPI_Win_attach(window->handle, window->bytes, size);
        MPI_Get_address(window->bytes, &start);
    }
    return start;
}

window_t window_open(flavour_t flavour, size_t size, MPI_Info info)
{
    window_t window = {.flavour = flavour, .comm = MPI_COMM_WORLD};
    if (FLAVOUR_SHARED == flavour) {
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &window.comm);
    }
    MPI_Comm_rank(window.comm, &window.rank);
    MPI_Comm_size(window.comm, &window.size);
    const MPI_Aint start = expose(&window, (MPI_Aint) size, info);
    memset(window.bytes, 0, size);
    window.start = allocate((size_t) window.size * sizeof(MPI_Aint));
    MPI_Allgather(&start, 1, MPI_AINT, window.start, 1, MPI_AINT, window.comm);
    return window;
}

void window_close(window_t *window)
{
    MPI_Barrier(window->comm);
    if (FLAVOUR_DYNAMIC == window->flavour) {
        MPI_Win_detach(window->handle, window->bytes);
    }
    MPI_Win_free(&window->handle);
    if (FLAVOUR_CREATE == window->flavour || FLAVOUR_DYNAMIC == window->flavour) {
        free(window->bytes);
    }
    if (FLAVOUR_SHARED == window->flavour) {
        MPI_Comm_free(&window->comm);
    }
    free(window->start);
}

void window_begin_local(const window_t *window)
{
    MPI_Barrier(window->comm);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window->rank, 0, window->handle);
}

void window_end_local(const window_t *window)
{
    MPI_Win_unlock(window->rank, window->handle);
    MPI_Barrier(window->comm);
}

void window_count_payload(const window_t *window, int rank, size_t bytes)
{
    if (rank != window->rank
        && (FLAVOUR_CREATE == window->flavour || FLAVOUR_DYNAMIC == window->flavour)) {
        count_payload(rank, bytes);
    }
}
