/* Plays rdmud-check's rounds on an imagined cluster, and prints the real report of it.
 * Host 17 is cut off, host 500 sends slowly, and the path from 3 to 4 loses packets. */
#include "tools/check.h"
#include "tools/program.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static void describe(rdmud_host_t *host, int number)
{
    const rdmud_address_t address = {.host = {[10] = 0xff, 0xff, 10, 0, number >> 8, number & 0xff},
                                     .port = 4000,
                                     .mtu = 1472,
                                     .fabric = RDMUD_FABRIC_UDP,
                                     .prefix_bits = 112};
    *host = (rdmud_host_t){.port_count = 1, .ports = {{"eth0", address, address, 1}}};
    snprintf(host->name, sizeof(host->name), "node%d", number);
}

static void measure(rdmud_path_t *path, int host)
{
    bool works = 17 != host && 17 != path->peer;
    path->heard = path->answered = path->measured = works;
    path->largest = path->mtu;
    path->sent = 1000;
    path->lost = 3 == host && 4 == path->peer ? 20 : 0;
    path->microseconds = (float) (10 + (host + path->peer) % 20);
    path->gigabits = 500 == host ? 1 : (float) (20 + host % 5);
}

/* A pair that the rounds miss stays silent, and so shows in the report. */
static void play_round(const rdmud_cluster_t *cluster, int round)
{
    for (int host = 0; host < cluster->host_count; host++) {
        int partner = rdmud_round_partner(cluster->host_count, round, host);
        if (host != rdmud_round_partner(cluster->host_count, round, partner)) {
            errx(RDMUD_EXIT_MISUSE, "round %d: %d is not its partner's partner", round, host);
        }
        if (host != partner) {
            measure(rdmud_paths_find(&cluster->paths[host], partner, 0, 0), host);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        errx(RDMUD_EXIT_MISUSE, "usage: big_cluster HOSTS [--all]");
    }
    int count = (int) strtol(argv[1], NULL, 10);
    static rdmud_cluster_t cluster;
    cluster = (rdmud_cluster_t){rdmud_allocate(count, sizeof(rdmud_host_t)), count,
                                rdmud_allocate(count, sizeof(rdmud_paths_t))};
    for (int host = 0; host < count; host++) {
        describe(&cluster.hosts[host], host);
    }
    for (int host = 0; host < count; host++) {
        cluster.paths[host] = rdmud_paths_plan(&cluster, host);
    }
    for (int round = 0; round < rdmud_round_count(count); round++) {
        play_round(&cluster, round);
    }
    rdmud_judge_t judge;
    rdmud_judge_init(&judge, &cluster, (rdmud_limits_t){.loss_percent = 0.1, .slow_factor = 5});
    rdmud_check_print_matrix(&judge);
    return rdmud_check_print_faults(&judge, argc > 2) ? RDMUD_EXIT_FINE : RDMUD_EXIT_FAULT;
}
