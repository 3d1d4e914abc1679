/* Bursts from rank 1 to the leader, whose messages carry the time of their own MPI_Send. The times
 * mean something only if the ranks share CLOCK_MONOTONIC. */
#ifndef RDMUD_BENCH_STAMPS_H
#define RDMUD_BENCH_STAMPS_H

/* Works like touched_buffer, but ends the job if `size` cannot hold a time stamp. */
double *stamped_buffer(int size);

void send_stamped(double *message, int size, int count);

/* Fills `ages` with each message's age on arrival. Returns the time from the first MPI_Send until
 * the last arrival. */
double receive_stamped(double *message, int size, int count, double *ages);

#endif
