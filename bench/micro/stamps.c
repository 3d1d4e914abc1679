#include "bench/micro/stamps.h"

#include <mpi.h>

#include "bench/micro/support.h"

double *stamped_buffer(int size)
{
    if (size < (int) sizeof(double)) {
        fail("a time stamp needs at least %zu bytes, not %d", sizeof(double), size);
    }
    return touched_buffer(size);
}

void send_stamped(double *message, int size, int count)
{
    for (int i = 0; i < count; i++) {
        *message = now();
        MPI_Send(message, size, MPI_BYTE, 0, TAG_DATA, MPI_COMM_WORLD);
    }
}

double receive_stamped(double *message, int size, int count, double *ages)
{
    double began = 0;
    for (int i = 0; i < count; i++) {
        MPI_Recv(message, size, MPI_BYTE, 1, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        ages[i] = now() - *message;
        began = 0 == i ? *message : began;
        if (ages[i] < 0) {
            fail("a message arrived before it was sent: the ranks do not share a clock");
        }
    }
    return *message + ages[count - 1] - began;
}
