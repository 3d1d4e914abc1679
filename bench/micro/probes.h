/* The measurements. Both ranks call a probe together; the leader prints its figures.
 * `size` is the message size in bytes, and `seconds` about how long to measure for. */
#ifndef RDMUD_BENCH_PROBES_H
#define RDMUD_BENCH_PROBES_H

typedef void probe_fn(int size, double seconds);

/* Half the mean round trip of a blocking ping-pong. */
probe_fn probe_latency;

/* Messages per second, in windows of 64 that the receiver answers. */
probe_fn probe_rate;

/* Payload per second, in windows of 16: one way, and the sum of both ways at once. */
probe_fn probe_bandwidth;
probe_fn probe_bandwidth_both_ways;

/* Median one-way time of sends after which the sender computes outside MPI. The ranks must share
 * CLOCK_MONOTONIC, and `size` must hold a time stamp. */
probe_fn probe_arrival;

/* Round trips of 8 bytes while a message of `size` travels to the same peer. */
probe_fn probe_during_bulk;

/* Time per 8-byte message with `size` receives posted, or `size` messages unexpected, and matched
 * in reverse order. The receives name their source, or MPI_ANY_SOURCE. */
probe_fn probe_match_posted;
probe_fn probe_match_posted_any;
probe_fn probe_match_unexpected;
probe_fn probe_match_unexpected_any;

#endif
