/* The MPI test program: what its cases share.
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
/* Waits until a signal has stopped the process with this id. */
void await_stop(int process);

/* The bytes that rdmud holds, and the rings of shared memory that are mapped. The first needs
 * memory_watch.so. */
size_t rdmud_bytes(void);
size_t mapped_rings(void);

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

typedef struct test_case {
    char name[32];
    void (*run)(void);
    int thread_level;
    struct test_case *next;
} test_case_t;

void add_case(test_case_t *test);

/* Each begins the definition of a case. On the command line its name has dashes for underscores. */
#define TEST_CASE(name) TEST_CASE_AT_LEVEL(name, MPI_THREAD_SINGLE)
#define THREADED_TEST_CASE(name) TEST_CASE_AT_LEVEL(name, MPI_THREAD_MULTIPLE)
#define TEST_CASE_AT_LEVEL(name, level)                              \
    static void case_##name(void);                                   \
    __attribute__((constructor)) static void add_##name(void)        \
    {                                                                \
        static test_case_t test = {#name, case_##name, level, NULL}; \
        add_case(&test);                                             \
    }                                                                \
    static void case_##name(void)

/* On Open MPI 5: makes a communicator with an extended CID, and frees the group. */
MPI_Comm comm_from_group(MPI_Group *group);

/* Starts a job of as many ranks as this one, which runs that case on the host of that rank. */
MPI_Comm spawn_case(char *name, int host_rank);

/* Makes progress for longer than rdmud keeps a process that has finalized. */
void outlast_visitor(void);

#endif
