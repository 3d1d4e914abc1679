/* Several MPI sessions in turn, so that Open MPI closes the transport and opens it again. In each,
 * every rank exchanges small and large messages with every other, on two communicators. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#if OMPI_MAJOR_VERSION >= 5
enum {
    SESSIONS = 3,
    LONGEST = 300000, /* ints */
};

static int value_at(int serial, int sender, int index)
{
    return 1000003 * serial + 1009 * sender + index;
}

static void exchange_with_all(MPI_Comm comm, int serial, int count)
{
    static int out[LONGEST];
    static int in[LONGEST];
    int rank;
    int size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int i = 0; i < count; i++) {
        out[i] = value_at(serial, rank, i);
    }
    for (int step = 1; step < size; step++) {
        const int sender = (rank + size - step) % size;
        MPI_Sendrecv(out, count, MPI_INT, (rank + step) % size, 0, in, count, MPI_INT, sender, 0,
                     comm, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) {
            if (value_at(serial, sender, i) != in[i]) {
                fprintf(stderr, "sessions: int %d of message %d is wrong\n", i, serial);
                MPI_Abort(comm, EXIT_FAILURE);
            }
        }
    }
}

int main(void)
{
    int serial = 0;
    for (int turn = 0; turn < SESSIONS; turn++) {
        MPI_Session session;
        MPI_Group world;
        MPI_Comm comms[2];
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
        MPI_Comm_create_from_group(world, "rdmud", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[0]);
        MPI_Comm_dup(comms[0], &comms[1]);
        for (int i = 0; i < 2; i++) {
            exchange_with_all(comms[i], serial++, 2);
            exchange_with_all(comms[i], serial++, LONGEST);
            MPI_Comm_free(&comms[i]);
        }
        MPI_Group_free(&world);
        MPI_Session_finalize(&session);
    }
    printf("cases: rank=any sessions=%d\n", SESSIONS);
    return EXIT_SUCCESS;
}
#else
int main(void)
{
    fputs("sessions: this Open MPI has none\n", stderr);
    return EXIT_FAILURE;
}
#endif
