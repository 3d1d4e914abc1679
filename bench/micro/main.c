/* Micro-benchmarks between two ranks, for any MPI and any transport.
 *   microbench SECONDS PROBE:BYTES...
 * Runs each probe for about SECONDS, and prints lines of metric, bytes, value and unit. */
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

static const struct {
    const char *name;
    probe_fn *run;
} probes[] = {
    {"latency", probe_latency},
    {"warm-up", probe_warm_up},
    {"strided", probe_strided},
    {"rate", probe_rate},
    {"bandwidth", probe_bandwidth},
    {"bandwidth-both-ways", probe_bandwidth_both_ways},
    {"arrival", probe_arrival},
    {"pipeline", probe_pipeline},
    {"irregular", probe_irregular},
    {"sudden-pause", probe_sudden_pause},
    {"fetch-and-op", probe_fetch_and_op},
    {"overlap-asleep", probe_overlap_asleep},
    {"overlap-receiver", probe_overlap_receiver},
    {"overlap-sender", probe_overlap_sender},
    {"overlap-both", probe_overlap_both},
    {"during-bulk", probe_during_bulk},
    {"match-posted", probe_match_posted},
    {"match-posted-any", probe_match_posted_any},
    {"match-unexpected", probe_match_unexpected},
    {"match-unexpected-any", probe_match_unexpected_any},
};
enum {
    PROBE_COUNT = sizeof probes / sizeof probes[0]
};

static _Noreturn void fail_with_usage(const char *problem, const char *argument)
{
    fputs("usage: mpirun -np 2 microbench SECONDS PROBE:BYTES...\nprobes:", stderr);
    for (int i = 0; i < PROBE_COUNT; i++) {
        fprintf(stderr, " %s", probes[i].name);
    }
    fputs("\nBYTES may end in K or M. For match-*, it is the length of the queue.\n", stderr);
    fail("%s: %s", problem, argument);
}

static double parse_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if ('\0' != *end || !isfinite(seconds) || seconds <= 0) {
        fail_with_usage("not a positive number of seconds", text);
    }
    return seconds;
}

static int parse_size(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    int shift = 0;
    if ('K' == *end || 'M' == *end) {
        shift = 'K' == *end ? 10 : 20;
        end++;
    }
    if ('\0' != *end || count < 1 || count > (INT_MAX >> shift)) {
        fail_with_usage("not a size of at least 1 byte and below 2 GiB", text);
    }
    return (int) (count << shift);
}

static void run_probe(const char *argument, double seconds)
{
    for (int i = 0; i < PROBE_COUNT; i++) {
        size_t length = strlen(probes[i].name);
        if (0 == strncmp(argument, probes[i].name, length) && ':' == argument[length]) {
            probes[i].run(parse_size(argument + length + 1), seconds);
            return;
        }
    }
    fail_with_usage("not a probe and a size", argument);
}

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (2 != ranks) {
        fail("needs 2 ranks, not %d", ranks);
    }
    if (argc < 3) {
        fail_with_usage("missing argument", argc < 2 ? "SECONDS" : "PROBE:BYTES");
    }
    /* Held to the end, as forwarding a line would wake mpirun on a core that is being timed. */
    static char output[1 << 16];
    setvbuf(stdout, output, _IOFBF, sizeof output);

    double seconds = parse_seconds(argv[1]);
    for (int i = 2; i < argc; i++) {
        run_probe(argv[i], seconds);
    }
    fflush(stdout);
    return MPI_Finalize();
}
