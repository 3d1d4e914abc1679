/* Every other rank sends messages of 1 MiB to the last one, four at a time.
 *   bulk SECONDS */
#include <mpi.h>
#include <stdlib.h>

#include "bench/micro/support.h"

enum {
    MESSAGE = 1 << 20,
    WINDOW = 4
};

/* An empty message ends the stream. */
static void send_for(double seconds, int receiver)
{
    char *buffer = touched_buffer(MESSAGE);
    MPI_Request requests[WINDOW] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL,
                                    MPI_REQUEST_NULL};
    double end = now() + seconds;
    for (int i = 0; MPI_Wait(&requests[i], MPI_STATUS_IGNORE), now() < end; i = (i + 1) % WINDOW) {
        MPI_Isend(buffer, MESSAGE, MPI_BYTE, receiver, TAG_DATA, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, receiver, TAG_DATA, MPI_COMM_WORLD);
    free(buffer);
}

static void receive_from(int senders)
{
    int count = WINDOW * senders;
    char *buffers = touched_buffer((size_t) count * MESSAGE);
    MPI_Request *requests = touched_buffer((size_t) count * sizeof(MPI_Request));
    for (int i = 0; i < count; i++) {
        MPI_Recv_init(buffers + (size_t) i * MESSAGE, MESSAGE, MPI_BYTE, MPI_ANY_SOURCE, TAG_DATA,
                      MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Startall(count, requests);
    while (0 != senders) {
        int index, length;
        MPI_Status status;
        MPI_Waitany(count, requests, &index, &status);
        MPI_Get_count(&status, MPI_BYTE, &length);
        senders -= 0 == length;
        MPI_Start(&requests[index]);
    }
    for (int i = 0; i < count; i++) {
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[i]);
    }
    free(requests);
    free(buffers);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (2 != argc || ranks < 2) {
        fail("usage: mpirun -np RANKS bulk SECONDS, with at least 2 ranks");
    }
    if (ranks - 1 == rank) {
        receive_from(ranks - 1);
    } else {
        send_for(strtod(argv[1], NULL), ranks - 1);
    }
    return MPI_Finalize();
}
