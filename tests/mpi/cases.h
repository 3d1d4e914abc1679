/* The MPI test program: what its cases share, and the cases themselves.
 *
 * A case runs on every rank of MPI_COMM_WORLD, checks every byte that it receives, and ends the
 * job through expect() at the first fault. Nothing communicates before the first case does. */
#ifndef RDMUD_TESTS_MPI_CASES_H
#define RDMUD_TESTS_MPI_CASES_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t) 1024)
#define MIB (KIB * KIB)

enum {
    MAX_LIMITS = 16
};

typedef struct test_job {
    int rank;
    int size;
    int partner;               /* in the other half of the job, hence on the other host */
    bool leads;                /* true in one rank of each pair of partners */
    size_t max_size;           /* no message is longer */
    int effort;                /* per cent of the usual number of messages */
    double pause;              /* seconds that a computing rank stays out of MPI */
    const char *folder;        /* empty, and shared by all ranks */
    size_t limits[MAX_LIMITS]; /* lengths near which the transport changes its protocol */
    size_t limit_count;
} test_job_t;

extern test_job_t job;

/* Unless the condition holds, prints the message and ends the job. */
#define expect(condition, ...) ((condition) ? (void) 0 : fail(__FILE__, __LINE__, __VA_ARGS__))
__attribute__((noreturn, format(printf, 3, 4))) void fail(const char *file, int line,
                                                          const char *format, ...);

/* Records payload handed to MPI for `peer`, which the transport's own count must cover. */
void count_payload(int peer, size_t bytes);
void discount_payload(int peer, size_t bytes);
/* `usual` scaled by the job's effort; at least 1. */
int scaled(int usual);
/* `size`, or the job's largest if that is less. */
size_t capped(size_t size);
/* Zeroed memory; never NULL. */
void *allocate(size_t size);
/* Sleeps without calling MPI. */
void stay_outside_mpi(double seconds);
/* Binds the calling thread to one of the machine's cores, whatever the rank was bound to. */
void move_to_core(int index);
/* A signal that passes outside MPI: a file, named by the running case, `rank` and `serial`. */
void leave_file(int rank, int serial);
/* Waits for that file, calling no MPI. False if it has not come after a generous time. */
bool await_file(int rank, int serial);

/* Prints this rank's memory, mappings, descriptors and threads. Needs memory_watch.so. */
void print_resources(int round);

/* A message's bytes depend on its sender, receiver, serial number and length, and on their offset,
 * so that no misplaced or stale piece passes for the right one. */
uint64_t pattern_seed(int sender, int receiver, uint64_t serial, size_t size);
void pattern_write(void *bytes, size_t size, uint64_t seed);
/* Ends the job unless the bytes are the start of that pattern; `what` names them. */
void pattern_check(const void *bytes, size_t size, uint64_t seed, const char *what);

typedef struct message {
    unsigned char *bytes;
    size_t size;
    int peer;
    uint64_t seed;
} message_t;

/* A filled message for `peer`, counted as payload. */
message_t message_to(int peer, uint64_t serial, size_t size);
/* Room for what `peer` makes with message_to(). Every byte starts wrong, and a guard follows. */
message_t message_from(int peer, uint64_t serial, size_t size);
/* Fills a message_to() for another serial number, and counts it again. */
void message_refill(message_t *message, uint64_t serial);
/* Makes a message_from() the room for another serial number. */
void message_reuse(message_t *message, uint64_t serial);
/* Checks the bytes and the guard of a message_from(), and the status unless NULL, then frees it. */
void message_verify(message_t *message, const MPI_Status *status);
/* Checks that a message_from() has not been written from `offset` on. */
void message_expect_untouched(const message_t *message, size_t offset);
void message_free(message_t *message);

/* The leading arguments of MPI's point-to-point calls. */
#define MESSAGE_BUFFER(message) (message).bytes, (int) (message).size, MPI_BYTE
#define MESSAGE_ARGS(message, tag) MESSAGE_BUFFER(message), (message).peer, (tag), MPI_COMM_WORLD

/* Blocking transfers of one message, filled and verified. */
void send_message(int peer, int tag, uint64_t serial, size_t size);
void receive_message(int peer, int tag, uint64_t serial, size_t size);
/* Sends to `to` while receiving from `from`. */
void exchange_messages(int to, int from, int tag, uint64_t serial, size_t size);

void case_ping_pong(void);
void case_both_ways(void);
void case_self(void);
void case_modes(void);
void case_datatypes(void);
void case_flood(void);
void case_flood_absent(void);
void case_wildcards(void);
void case_all_pairs(void);
void case_all_to_all(void);
void case_collectives(void);
void case_threads(void);
void case_compute_before(void);
void case_compute_after(void);
void case_unattended(void);
void case_last_word(void);
void case_compute_last(void);
void case_killed(void);
void case_unexpected(void);
void case_matching(void);
void case_probes(void);
void case_cancel(void);
void case_truncation(void);
void case_truncation_long(void);
void case_communicators(void);
void case_address_space(void);
void case_windows(void);
void case_next_window(void);
void case_atomics(void);
void case_lasting_atomics(void);
void case_passive_target(void);
void case_spawn(void);
void case_connect(void);
void case_spawned(void);
void case_fork(void);
void case_huge(void);
void case_stopped_before(void);
void case_stopped_together(void);
void case_stopped_after(void);
void case_probe_outlives(void);
void case_unmapped_early(void);
void case_left_behind(void);
void case_never_received(void);
void case_hoard(void);
void case_buffered_restarts(void);
void case_communicator_churn(void);
void case_threads_restart(void);
void case_threads_apart(void);
void case_idle_peers(void);
void case_incast(void);
void case_packed_scatter(void);
void case_peak_memory(void);

#endif
