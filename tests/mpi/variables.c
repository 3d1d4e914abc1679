/* Reads a counter of the component named by its argument through MPI_T, around 100 sends. */
#include <mpi.h>
#include <stdio.h>

enum {
    MESSAGES = 100
};

int main(int argc, char **argv)
{
    int provided = 0;
    int rank = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    char name[64];
    int index = 0;
    int count = 0;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    snprintf(name, sizeof(name), "%s_rdmud_sent_messages", argv[1]);
    if (MPI_SUCCESS != MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index)
        || MPI_SUCCESS != MPI_T_pvar_session_create(&session)
        || MPI_SUCCESS != MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count)) {
        fprintf(stderr, "variables: %s cannot be read\n", name);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    unsigned long long before = 0;
    unsigned long long after = 0;
    MPI_T_pvar_read(session, handle, &before);
    for (int i = 0; i < MESSAGES; i++) {
        if (0 == rank) {
            MPI_Send(&i, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&count, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    MPI_T_pvar_read(session, handle, &after);
    if (0 == rank) {
        printf("variables: %llu messages were counted\n", after - before);
    }
    MPI_T_pvar_handle_free(session, &handle);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
    return 0;
}
