/* Runs the named cases in order. After MPI_Finalize each rank prints
 *     cases: rank=R host=H payload=BYTES_FOR_RANK_0,BYTES_FOR_RANK_1,...
 * which tests/mpi/run compares with the transport's report. Rank 0 also notes when each case
 * starts, so that a log shows where a job hung or spent its time. With --repeat-for the cases run
 * in rounds for so many seconds, with a pause and a sample of each rank's resources after each. */
#include "tests/mpi/cases.h"

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 60000
};

test_job_t job = {.max_size = 64 * MIB, .effort = 100, .pause = 2.5, .folder = "."};

static test_case_t *cases;
static const char *current_case = "start-up";
static atomic_size_t *payload_for;
static double repeat_for;
static int round_number;

void add_case(test_case_t *test)
{
    for (char *gap = strchr(test->name, '_'); NULL != gap; gap = strchr(gap, '_')) {
        *gap = '-';
    }
    test->next = cases;
    cases = test;
}

void fail(const char *file, int line, const char *format, ...)
{
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d failed in %s: %s\n", file, line, job.rank, current_case,
            reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void count_payload(int peer, size_t bytes)
{
    payload_for[peer] += bytes;
}

void discount_payload(int peer, size_t bytes)
{
    payload_for[peer] -= bytes;
}

int scaled(int usual)
{
    return (int) (((long) usual * job.effort + 99) / 100);
}

size_t capped(size_t size)
{
    return size < job.max_size ? size : job.max_size;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, 0 == size ? 1 : size);
    expect(NULL != memory, "no memory for %zu bytes", size);
    return memory;
}

void stay_outside_mpi(double seconds)
{
    struct timespec left = {.tv_sec = (time_t) seconds};
    left.tv_nsec = (long) ((seconds - (double) left.tv_sec) * 1e9);
    while (0 != nanosleep(&left, &left)) {
    }
}

static void name_file(char path[PATH_MAX], int rank, int serial)
{
    snprintf(path, PATH_MAX, "%s/%s.%d.%d.%d", job.folder, current_case, round_number, rank,
             serial);
}

void leave_file(int rank, int serial)
{
    char path[PATH_MAX];
    name_file(path, rank, serial);
    FILE *file = fopen(path, "wx");
    expect(NULL != file && 0 == fclose(file), "cannot create %s", path);
}

bool await_file(int rank, int serial)
{
    char path[PATH_MAX];
    name_file(path, rank, serial);
    for (int waited_ms = 0, nap_ms = 1; waited_ms < PATIENCE_MS; waited_ms += nap_ms) {
        if (0 == access(path, F_OK)) {
            return true;
        }
        nap_ms = waited_ms < 100 ? 1 : 20; /* there may be many of us on a core */
        stay_outside_mpi(0.001 * nap_ms);
    }
    return false;
}

__attribute__((noreturn)) static void exit_with_usage(void)
{
    fputs("usage: cases [--max-size=BYTES] [--effort=PERCENT] [--pause=SECONDS] [--folder=DIR]\n"
          "             [--limit=BYTES]... [--repeat-for=SECONDS] CASE...\ncases:",
          stderr);
    for (const test_case_t *test = cases; NULL != test; test = test->next) {
        fprintf(stderr, " %s", test->name);
    }
    fputs("\n", stderr);
    exit(2);
}

static double positive_number(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if ('\0' != *end || !(value > 0 && value <= INT_MAX)) {
        exit_with_usage();
    }
    return value;
}

static void parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"max-size", required_argument, NULL, 'm'},
        {"effort", required_argument, NULL, 'e'},
        {"pause", required_argument, NULL, 'p'},
        {"folder", required_argument, NULL, 'f'},
        {"limit", required_argument, NULL, 'l'},
        {"repeat-for", required_argument, NULL, 'r'},
        {NULL, 0, NULL, 0},
    };
    for (int option; - 1 != (option = getopt_long(argc, argv, "", options, NULL));) {
        if ('m' == option) {
            job.max_size = (size_t) positive_number(optarg);
        } else if ('e' == option) {
            job.effort = (int) positive_number(optarg);
        } else if ('p' == option) {
            job.pause = positive_number(optarg);
        } else if ('r' == option) {
            repeat_for = positive_number(optarg);
        } else if ('f' == option) {
            job.folder = optarg;
        } else if ('l' == option && job.limit_count < MAX_LIMITS) {
            job.limits[job.limit_count++] = (size_t) positive_number(optarg);
        } else {
            exit_with_usage();
        }
    }
    if (optind == argc || 0 == job.effort) {
        exit_with_usage();
    }
}

static const test_case_t *find_case(const char *name)
{
    for (const test_case_t *test = cases; NULL != test; test = test->next) {
        if (0 == strcmp(name, test->name)) {
            return test;
        }
    }
    exit_with_usage();
}

/* The launcher forwards output in blocks, and so splices the lines of different ranks. Writes that
 * append to one file stay whole. */
static void bypass_launcher(void)
{
    const char *path = getenv("CASES_OUTPUT");
    int file = NULL == path ? -1 : open(path, O_WRONLY | O_APPEND);
    if (file >= 0) {
        dup2(file, STDOUT_FILENO);
        dup2(file, STDERR_FILENO);
        close(file);
    }
}

static void join_job(int thread_level)
{
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    expect(provided >= thread_level, "thread level %d, not %d", provided, thread_level);
    /* If the ranks cannot pair up, a case that needs a partner fails on the invalid rank. */
    bool can_pair = 1 == job.size || 0 == job.size % 2;
    job.partner = can_pair ? (job.rank + job.size / 2) % job.size : job.size;
    job.leads = job.rank < job.partner;
    payload_for = allocate((size_t) job.size * sizeof(*payload_for));
}

/* One write, so that the lines of different ranks do not mix. */
static void print_payload(void)
{
    static char line[64 * KIB];
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    setvbuf(stdout, line, _IOFBF, sizeof(line));
    printf("cases: rank=%d host=%s payload", job.rank, host);
    for (int peer = 0; peer < job.size; peer++) {
        printf("%c%zu", 0 == peer ? '=' : ',', (size_t) payload_for[peer]);
    }
    printf("\n");
}

static void run_cases(char **names, int count, double start)
{
    for (int i = 0; i < count; i++) {
        if (i > 0) {
            MPI_Barrier(MPI_COMM_WORLD); /* Wildcards must not match the next case's messages. */
        }
        current_case = names[i];
        if (0 == job.rank) {
            fprintf(stderr, "cases: %s starts at %.1f s\n", current_case, MPI_Wtime() - start);
        }
        find_case(names[i])->run();
    }
}

static bool rest_and_go_on(double start)
{
    MPI_Barrier(MPI_COMM_WORLD);
    stay_outside_mpi(job.pause);
    print_resources(round_number++);
    int goes_on = MPI_Wtime() - start < repeat_for;
    MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return goes_on;
}

int main(int argc, char **argv)
{
    bypass_launcher();
    parse_options(argc, argv);
    const int first_name = optind;
    int thread_level = MPI_THREAD_SINGLE;
    for (int i = first_name; i < argc; i++) {
        const int needed = find_case(argv[i])->thread_level;
        thread_level = needed > thread_level ? needed : thread_level;
    }

    join_job(thread_level);
    const double start = MPI_Wtime();
    do {
        run_cases(argv + first_name, argc - first_name, start);
    } while (0 != repeat_for && rest_and_go_on(start));
    MPI_Finalize();
    print_payload();
    free(payload_for);
    return EXIT_SUCCESS;
}
