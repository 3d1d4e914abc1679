/* Ranks that are stopped as a debugger would stop them, with all their threads. */
#include "tests/mpi/cases.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TAG = 15,
    MESSAGES = 400 /* more than a queue in shared memory holds */
};

static bool is_stopped(pid_t process)
{
    char path[64];
    char state = '?';
    snprintf(path, sizeof(path), "/proc/%d/stat", process);
    FILE *file = fopen(path, "r");
    if (NULL == file || 1 != fscanf(file, "%*d %*s %c", &state)) {
        _exit(EXIT_FAILURE);
    }
    fclose(file);
    return 'T' == state;
}

void await_stop(int process)
{
    while (!is_stopped(process)) {
        stay_outside_mpi(0.001);
    }
}

/* A child stops this process, leaves its file, and lets it continue after the job's pause. */
static void be_stopped(void)
{
    const pid_t rank = getpid();
    const pid_t child = fork();
    expect(child >= 0, "cannot fork");
    if (0 == child) {
        kill(rank, SIGSTOP);
        await_stop(rank);
        leave_file(job.rank, 0);
        stay_outside_mpi(job.pause);
        _exit(0 == kill(rank, SIGCONT) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    waitpid(child, &status, 0);
    expect(0 == status, "this rank was not stopped");
}

static size_t size_of(int serial)
{
    return 1 == serial ? capped(MIB) : (size_t) (8 + serial % 3 * 1500);
}

static void send_to_stopped_partner(bool stops_too)
{
    static message_t messages[MESSAGES];
    static MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        messages[i] = message_to(job.partner, (uint64_t) i, size_of(i));
    }
    expect(await_file(job.partner, 0), "the partner was never stopped");
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Isend(MESSAGE_ARGS(messages[i], TAG), &requests[i]);
    }
    if (stops_too) {
        be_stopped();
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        message_free(&messages[i]);
    }
}

static void pass_messages_across_stop(bool both_stop)
{
    if (job.leads) {
        send_to_stopped_partner(both_stop);
    } else {
        be_stopped();
        for (int i = 0; i < MESSAGES; i++) {
            receive_message(job.partner, TAG, (uint64_t) i, size_of(i));
        }
    }
    exchange_messages(job.partner, job.partner, TAG, MESSAGES, 8);
}

/* Must run first: the stopped rank has then never answered the sender. */
TEST_CASE(stopped_before)
{
    pass_messages_across_stop(false);
}

/* Must run first: the whole job stands still while first packets are unanswered. */
TEST_CASE(stopped_together)
{
    pass_messages_across_stop(true);
}

TEST_CASE(stopped_after)
{
    /* The second exchange cannot end before the first is acknowledged. */
    exchange_messages(job.partner, job.partner, TAG, 0, 64);
    exchange_messages(job.partner, job.partner, TAG, 1, 64);
    pass_messages_across_stop(false);
}
