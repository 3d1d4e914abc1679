/* rdmud-check: tests the links between the hosts of a job. Rank 0 gathers and reports. */
#include "tools/check.h"

#include "tools/advice.h"
#include "tools/program.h"
#include "tools/team.h"
#include "tools/trial.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PROGRESS_LINES = 20
};

static const char help_head[] =
    "Usage: mpirun --map-by ppr:1:node [MPIRUN_OPTION...] rdmud-check [OPTION...]\n"
    "Tests every pair of ports that a job could use: reachability with small and full-size\n"
    "packets, latency, bandwidth and loss. Names the bad links and the likely causes.\n"
    "\n"
    "  --timeout SECONDS   silence after which a link counts as dead (3)\n"
    "  --max-loss PERCENT  loss above which a link is bad (0.1)\n"
    "  --slow FACTOR       times worse than the median at which a link is bad; 0: never (5)\n"
    "  --all               list every bad link, not a few of each kind\n"
    "  --every-rank        treat each rank as a host, to test the ports within one\n";

static const char help_tail[] =
    "Parameters come from mpirun's --mca, the environment and parameter files, as in a job.\n"
    "Exit status: 0 if all is well, 1 if a link or a host is bad, 2 if nothing could be tested.\n";

typedef struct check {
    rdmud_command_t command;
    double timeout;
    rdmud_limits_t limits;
    bool lists_all;
    bool every_rank;
    rdmud_team_t team;
    rdmud_survey_t survey;
    rdmud_prober_t prober;
    rdmud_cluster_t cluster;
    int self; /* among the hosts; -1 for a rank that only keeps in step */
} check_t;

/* Having no port is a problem, and so is falling back to UDP past an adapter. */
static void note_problem(const rdmud_survey_t *survey, rdmud_host_t *host)
{
    bool has_failed = 0 == survey->chosen_count;
    for (int i = 0; i < survey->count && !survey->uses_adapter; i++) {
        const rdmud_finding_t *finding = &survey->findings[i];
        has_failed |= RDMUD_UNUSABLE == finding->standing && RDMUD_PORT_UDP != finding->port.kind;
    }
    if (has_failed) {
        rdmud_advice_t advice = rdmud_advise(survey);
        snprintf(host->problem, sizeof(host->problem), "%s: %.480s",
                 0 == survey->chosen_count ? "no usable port" : "fell back to UDP",
                 advice.tips[0].text);
        free(advice.tips);
    }
}

static void describe_host(check_t *check, rdmud_host_t *host)
{
    char name[RDMUD_PORT_NAME_SIZE - sizeof("#2147483647")] = "";
    gethostname(name, sizeof(name) - 1);
    snprintf(host->name, sizeof(host->name), check->every_rank ? "%s#%d" : "%s", name,
             check->team.rank);
    host->rank = check->team.rank;
    host->token = (uint32_t) getpid() << 16 ^ (uint32_t) (uint64_t) (rdmud_seconds_now() * 1e6);
    char *error = check->command.error;
    const rdmud_params_t *params =
        '\0' == error[0] ? rdmud_settings_read(0 == host->rank, error) : NULL;
    if (NULL == params) {
        host->is_misused = true;
        snprintf(host->problem, sizeof(host->problem), "%s", error);
        return;
    }
    rdmud_survey_take(&check->survey, params);
    rdmud_prober_open(&check->prober, &check->survey, host);
    host->uses_adapter = check->survey.uses_adapter;
    note_problem(&check->survey, host);
}

static rdmud_cluster_t list_hosts(int rank_count)
{
    rdmud_cluster_t cluster = {.hosts = rdmud_allocate(rank_count, sizeof(rdmud_host_t))};
    for (int rank = 0; rank < rank_count; rank++) {
        size_t size = 0;
        rdmud_host_t *host = rdmud_team_fetch("rdmud.host", rank, &size);
        if (sizeof(*host) == size) {
            cluster.hosts[cluster.host_count++] = *host;
        } else if (0 != size) {
            errx(RDMUD_EXIT_MISUSE, "rank %d runs another version of this program", rank);
        }
        free(host);
    }
    return cluster;
}

/* Only rank 0 reads every rank's entry; the others get the list from it. */
static void introduce_hosts(check_t *check)
{
    rdmud_host_t own = {.port_count = 0};
    bool takes_part = check->team.leads_host || check->every_rank;
    if (takes_part) {
        describe_host(check, &own);
    }
    rdmud_team_share("rdmud.host", &own, takes_part ? sizeof(own) : 0);

    rdmud_cluster_t list = {.host_count = 0};
    if (0 == check->team.rank) {
        list = list_hosts(check->team.size);
    }
    rdmud_team_share("rdmud.hosts", list.hosts, list.host_count * sizeof(own));
    free(list.hosts);

    size_t size = 0;
    check->cluster.hosts = rdmud_team_fetch("rdmud.hosts", 0, &size);
    check->cluster.host_count = (int) (size / sizeof(own));
    check->self = -1;
    for (int host = 0; host < check->cluster.host_count; host++) {
        check->self = check->cluster.hosts[host].rank == check->team.rank ? host : check->self;
    }
}

static bool can_begin(const check_t *check)
{
    const rdmud_cluster_t *cluster = &check->cluster;
    for (int host = 0; host < cluster->host_count; host++) {
        if (cluster->hosts[host].is_misused) {
            if (0 == check->team.rank) {
                warnx("on %s: %s", cluster->hosts[host].name, cluster->hosts[host].problem);
            }
            return false;
        }
    }
    if (cluster->host_count < 2 && 0 == check->team.rank) {
        warnx("all ranks are on one host; give mpirun more hosts and --map-by ppr:1:node, or test "
              "within this one with several ranks and --every-rank");
    }
    return cluster->host_count >= 2;
}

static void serve(void *prober)
{
    rdmud_prober_serve(prober);
}

static void serve_until_all_are_done(check_t *check)
{
    rdmud_team_meet(check->self < 0 ? NULL : serve, &check->prober);
}

/* The partners take turns, so that neither disturbs the other's figures. */
static void run_round(check_t *check, int round)
{
    int self = check->self;
    int partner = self < 0 ? self : rdmud_round_partner(check->cluster.host_count, round, self);
    for (int turn = 0; turn < 2; turn++) {
        if (0 == turn ? self < partner : self > partner) {
            rdmud_trial_measure(&check->prober, partner, check->timeout);
        }
        serve_until_all_are_done(check);
    }
}

static void run_trials(check_t *check)
{
    bool speaks = 0 == check->team.rank;
    int rounds = rdmud_round_count(check->cluster.host_count);
    if (speaks) {
        warnx("%d hosts; finding out which ports reach each other", check->cluster.host_count);
    }
    if (check->self >= 0) {
        rdmud_prober_connect(&check->prober, &check->cluster, check->self);
    }
    serve_until_all_are_done(check);
    if (check->self >= 0) {
        rdmud_trial_greet_all(&check->prober, check->timeout);
    }
    serve_until_all_are_done(check);
    double start = rdmud_seconds_now();
    for (int done = 1; done <= rounds; done++) {
        run_round(check, done - 1);
        if (speaks && (1 == done || done * PROGRESS_LINES % rounds < PROGRESS_LINES)) {
            warnx("measured round %d of %d; %.0f s to go", done, rounds,
                  (rdmud_seconds_now() - start) / done * (rounds - done));
        }
    }
}

/* A job would run, but talk to these hosts over UDP. */
static void note_missing_adapters(rdmud_cluster_t *cluster)
{
    bool any = false;
    for (int i = 0; i < cluster->host_count; i++) {
        any |= cluster->hosts[i].uses_adapter;
    }
    for (int i = 0; any && i < cluster->host_count; i++) {
        rdmud_host_t *host = &cluster->hosts[i];
        if (!host->uses_adapter && '\0' == host->problem[0]) {
            snprintf(host->problem, sizeof(host->problem),
                     "no verbs port, though other hosts have one");
        }
    }
}

static int report(check_t *check)
{
    rdmud_cluster_t *cluster = &check->cluster;
    cluster->paths = rdmud_allocate(cluster->host_count, sizeof(*cluster->paths));
    for (int host = 0; host < cluster->host_count; host++) {
        size_t size = 0;
        cluster->paths[host].items =
            rdmud_team_fetch("rdmud.paths", cluster->hosts[host].rank, &size);
        cluster->paths[host].count = (int) (size / sizeof(rdmud_path_t));
    }
    note_missing_adapters(cluster);
    rdmud_judge_t judge;
    rdmud_judge_init(&judge, cluster, check->limits);
    rdmud_check_print_matrix(&judge);
    bool is_fine = rdmud_check_print_faults(&judge, check->lists_all);
    for (int host = 0; host < cluster->host_count; host++) {
        free(cluster->paths[host].items);
    }
    free(cluster->paths);
    return rdmud_exit_status(is_fine ? RDMUD_EXIT_FINE : RDMUD_EXIT_FAULT);
}

/* Only rank 0 ever fails, since mpirun would cut its report short if another did. */
static int run(check_t *check)
{
    int status = RDMUD_EXIT_MISUSE;
    check->team = rdmud_team_join();
    introduce_hosts(check);
    if (can_begin(check)) {
        const rdmud_paths_t *paths = &check->prober.paths;
        run_trials(check);
        rdmud_team_share("rdmud.paths", paths->items, paths->count * sizeof(rdmud_path_t));
        status = 0 == check->team.rank ? report(check) : status;
    }
    rdmud_prober_close(&check->prober);
    rdmud_survey_close(&check->survey);
    free(check->cluster.hosts);
    rdmud_team_leave();
    return 0 == check->team.rank ? status : RDMUD_EXIT_FINE;
}

int main(int argc, char **argv)
{
    (void) argc;
    check_t check = {.timeout = 3, .limits = {.loss_percent = 0.1, .slow_factor = 5}};
    const rdmud_flag_t flags[] = {
        {"--timeout", .number = &check.timeout, .least = 0.1, .most = 3600},
        {"--max-loss", .number = &check.limits.loss_percent, .most = 100},
        {"--slow", .number = &check.limits.slow_factor, .most = 1e6},
        {"--all", .is_given = &check.lists_all},
        {"--every-rank", .is_given = &check.every_rank},
        {0}};
    rdmud_command_read(&check.command, argv, flags);
    int rank = rdmud_team_launched_as();
    if (check.command.wants_help || check.command.wants_version) {
        if (rank <= 0) {
            rdmud_command_answer(&check.command, "rdmud-check", help_head, help_tail);
        }
        return rdmud_exit_status(RDMUD_EXIT_FINE);
    }
    if (rank < 0) {
        errx(RDMUD_EXIT_MISUSE, "%s",
             '\0' != check.command.error[0]
                 ? check.command.error
                 : "start it on the hosts to test: mpirun -H HOST,HOST,... rdmud-check");
    }
    setvbuf(stderr, NULL, _IOLBF, 0); /* mpirun forwards each write by itself */
    return run(&check);
}
