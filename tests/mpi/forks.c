/* fork() and system() while messages are under way. */
#include "tests/mpi/cases.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TAG = 13,
    MESSAGES = 6,
    MOST_DESCRIPTORS = 1024
};

/* The same buffers serve every round, so that an adapter keeps them pinned across the forks. */
static message_t in[MESSAGES];
static message_t out[MESSAGES];
static MPI_Request requests[2 * MESSAGES];

static void start_transfers(uint64_t serial)
{
    for (int i = 0; i < MESSAGES; i++) {
        message_reuse(&in[i], serial);
        message_refill(&out[i], serial);
        MPI_Irecv(MESSAGE_ARGS(in[i], TAG), &requests[i]);
        MPI_Isend(MESSAGE_ARGS(out[i], TAG), &requests[MESSAGES + i]);
    }
    int complete;
    MPI_Test(&requests[0], &complete, MPI_STATUS_IGNORE);
}

static void finish_transfers(void)
{
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        pattern_check(in[i].bytes, in[i].size, in[i].seed, "a message around a fork");
    }
}

/* Shares its pages with the parent until `gate` closes. By then the parent has sent other bytes
 * from them, which must not show here. Then it wipes and frees them. */
__attribute__((noreturn)) static void live_as_child(int gate)
{
    char byte;
    bool is_intact = 0 == read(gate, &byte, 1);
    for (int i = 0; i < MESSAGES; i++) {
        unsigned char *wanted = allocate(out[i].size);
        pattern_write(wanted, out[i].size, out[i].seed);
        is_intact &= 0 == memcmp(wanted, out[i].bytes, out[i].size);
        free(wanted);
        message_free(&in[i]);
        message_free(&out[i]);
    }
    _exit(is_intact ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void fork_in_transfer(uint64_t serial)
{
    int gate[2];
    int status = -1;
    expect(0 == pipe2(gate, O_CLOEXEC), "no pipe");
    start_transfers(serial);
    const pid_t child = fork();
    expect(child >= 0, "cannot fork");
    if (0 == child) {
        close(gate[1]);
        live_as_child(gate[0]);
    }
    finish_transfers();
    start_transfers(serial + 1);
    finish_transfers();

    start_transfers(serial + 2);
    close(gate[0]);
    close(gate[1]);
    waitpid(child, &status, 0);
    expect(0 == status, "the child did not find its own memory; its status is %#x", status);
    finish_transfers();
}

static void run_command_in_transfer(uint64_t serial)
{
    start_transfers(serial);
    const int status = system("exit 3");
    expect(WIFEXITED(status) && 3 == WEXITSTATUS(status), "system() gave %#x", status);
    finish_transfers();
}

static bool is_of_transport(int descriptor)
{
    char path[64];
    char target[256] = "";
    int type = 0;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
    (void) getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    return readlink(path, target, sizeof(target) - 1) > 0
           && (SOCK_DGRAM == type || NULL != strstr(target, "memfd:rdmud")
               || NULL != strstr(target, "timerfd") || NULL != strstr(target, "infiniband"));
}

/* A command that outlives the job must not keep its ports and memory. */
static void expect_no_inheritance(void)
{
    int found = 0;
    for (int descriptor = STDERR_FILENO + 1; descriptor < MOST_DESCRIPTORS; descriptor++) {
        if (is_of_transport(descriptor)) {
            expect(0 != (FD_CLOEXEC & fcntl(descriptor, F_GETFD)), "commands inherit descriptor %d",
                   descriptor);
            found++;
        }
    }
    expect(found > 0, "the transport has no descriptor");
}

TEST_CASE(fork)
{
    const size_t sizes[MESSAGES] = {8, capped(4 * MIB), 3000, capped(300 * KIB + 1), 100, 20 * KIB};
    for (int i = 0; i < MESSAGES; i++) {
        in[i] = message_from(job.partner, 0, sizes[i]);
        out[i] = message_to(job.partner, 0, sizes[i]);
        discount_payload(job.partner, sizes[i]);
    }
    for (int round = 0; round <= scaled(10); round++) {
        run_command_in_transfer(4 * (uint64_t) round);
        fork_in_transfer(4 * (uint64_t) round + 1);
    }
    for (int i = 0; i < MESSAGES; i++) {
        message_verify(&in[i], NULL);
        message_free(&out[i]);
    }
    expect_no_inheritance();
}
