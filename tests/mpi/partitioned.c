/* Partitioned sends and receives, which Open MPI 5 has. */
#include "tests/mpi/cases.h"

#if OMPI_MAJOR_VERSION >= 5
enum {
    TAG = 11,
    PARTITIONS = 8,
    STARTS = 3,
};

/* Both partners wait for the last partition before they mark the others, so it must move alone. */
static void mark_last_first(MPI_Request send, MPI_Request receive)
{
    MPI_Pready(PARTITIONS - 1, send);
    for (int has_arrived = 0; !has_arrived;) {
        MPI_Parrived(receive, PARTITIONS - 1, &has_arrived);
    }
    MPI_Pready_range(0, PARTITIONS - 2, send);
}

/* Over any transport, Open MPI 5.0.7 counts the unmarked partitions of a restarted send as sent if
 * it makes progress. So the later starts mark them all at once. */
static void exchange_partitions(size_t partition_size)
{
    const size_t size = PARTITIONS * partition_size;
    MPI_Request requests[2];
    message_t out = message_to(job.partner, 0, size);
    message_t in = message_from(job.partner, 0, size);
    MPI_Psend_init(out.bytes, PARTITIONS, (MPI_Count) partition_size, MPI_BYTE, job.partner, TAG,
                   MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in.bytes, PARTITIONS, (MPI_Count) partition_size, MPI_BYTE, job.partner, TAG,
                   MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    for (uint64_t serial = 0; serial < STARTS; serial++) {
        if (0 != serial) {
            message_refill(&out, serial);
            message_reuse(&in, serial);
        }
        MPI_Start(&requests[1]);
        MPI_Start(&requests[0]);
        if (0 == serial) {
            mark_last_first(requests[0], requests[1]);
        } else {
            MPI_Pready_range(0, PARTITIONS - 1, requests[0]);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        pattern_check(in.bytes, size, in.seed, "a partitioned message");
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    message_verify(&in, NULL);
    message_free(&out);
}

TEST_CASE(partitioned)
{
    exchange_partitions(8);
    exchange_partitions(5000);
    exchange_partitions(capped(2 * MIB) / PARTITIONS);
}
#endif
