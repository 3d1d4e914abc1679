/* The measurements. Both ranks call a probe together; the leader prints its figures.
 * `size` is the message size in bytes, and `seconds` about how long to measure for. */
#ifndef RDMUD_BENCH_PROBES_H
#define RDMUD_BENCH_PROBES_H

typedef void probe_fn(int size, double seconds);

/* Half the mean round trip of a blocking ping-pong: of contiguous bytes, and of 64-byte blocks
 * with gaps. one_way_time returns the first to the leader in seconds, and prints nothing. */
probe_fn probe_latency;
probe_fn probe_strided;
double one_way_time(int size, double seconds);

/* A longer ping-pong that prints nothing. In the emulator, making a connection and pinning its
 * buffers outlast a probe's own warm-up. */
probe_fn probe_warm_up;

/* Messages per second, in windows of 64 that the receiver answers. */
probe_fn probe_rate;

/* Payload per second, in windows of 16: one way, and the sum of both ways at once. */
probe_fn probe_bandwidth;
probe_fn probe_bandwidth_both_ways;

/* Median one-way time of sends after which the sender computes outside MPI. The ranks must share
 * CLOCK_MONOTONIC, and `size` must hold a time stamp. */
probe_fn probe_arrival;

/* These three have the same needs. They give the time of a step in which one rank sends four
 * messages and both compute for 200 us; the same with bursts and computations of random lengths,
 * and the ages of those messages; and the oldest age in a burst that ends a long stream and is
 * followed by computing. */
probe_fn probe_pipeline;
probe_fn probe_irregular;
probe_fn probe_sudden_pause;

/* Mean time of MPI_Fetch_and_op and a flush, on a target that calls MPI every 200 us. */
probe_fn probe_fetch_and_op;

/* The percentage of a transfer's time that is not spent in MPI while the receiver sleeps, or while
 * the receiver, the sender or both compute; and the percentage that the computation loses. */
probe_fn probe_overlap_asleep;
probe_fn probe_overlap_receiver;
probe_fn probe_overlap_sender;
probe_fn probe_overlap_both;

/* Round trips of 8 bytes while a message of `size` travels to the same peer. */
probe_fn probe_during_bulk;

/* Time per 8-byte message with `size` receives posted, or `size` messages unexpected, and matched
 * in reverse order. The receives name their source, or MPI_ANY_SOURCE. */
probe_fn probe_match_posted;
probe_fn probe_match_posted_any;
probe_fn probe_match_unexpected;
probe_fn probe_match_unexpected_any;

#endif
