/* A link is a pair of ports. It is two paths, one each way, and is bad if either is. */
#include "tools/check.h"
#include "tools/program.h"
#include "tools/prose.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_OF_A_KIND = 4,
    MOST_SUSPECTS = 5,
};

#define CAUSE "      "

typedef struct census {
    const rdmud_judge_t *judge;
    bool lists_all;
    size_t links;
    size_t bad_links;
    size_t unrouted;
    size_t found[RDMUD_VERDICT_COUNT];
    size_t *bad_links_of; /* by host */
} census_t;

static const char *const headings[RDMUD_VERDICT_COUNT] = {
    [RDMUD_VERDICT_SLOW] = "Far slower than the rest. Likely a link that trained at a lower speed, "
                           "a busy host, or a long way round.",
    [RDMUD_VERDICT_LOSSY] = "Packet loss. Likely a bad cable or a congested switch; look at the "
                            "error counters of the ports.",
    [RDMUD_VERDICT_BLACK_HOLE] = "MTU black hole: small packets arrive and full-size ones do not. "
                                 "Give every switch and router on the way the hosts' MTU.",
    [RDMUD_VERDICT_UNSTEADY] = "Unsteady: some packets arrived, but then no answer came in time. "
                               "Likely very heavy loss, a flapping link or a stalled host.",
    [RDMUD_VERDICT_ONE_WAY] = "One direction only: packets arrive the other way, but not this way. "
                              "Likely a firewall on either host, or a missing route.",
    [RDMUD_VERDICT_BLOCKED] = "Blocked both ways. Likely a firewall, or ports on networks that are "
                              "not joined; if_exclude keeps a port out of jobs.",
    [RDMUD_VERDICT_NO_PATH] = "No path: no port of one host suits a port of the other. They differ "
                              "in fabric, address family or partition, or have the same address.",
};

__attribute__((format(printf, 2, 3))) static void say(const char *lead, const char *format, ...)
{
    char text[4 * RDMUD_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    rdmud_print_wrapped(lead, text);
}

static void print_end(const char *lead, const rdmud_host_t *host, int port, bool is_asking)
{
    char address[RDMUD_TEXT_SIZE];
    rdmud_address_print(is_asking ? &host->ports[port].asks : &host->ports[port].answers, address);
    printf("%s%s %s (%s)", lead, host->name, host->ports[port].name, address);
}

static void print_evidence(const rdmud_judge_t *judge, const rdmud_path_t *path,
                           rdmud_verdict_t verdict)
{
    const rdmud_norm_t *norm = &judge->norms[path->port][path->peer_port];
    if (RDMUD_VERDICT_BLACK_HOLE == verdict) {
        say(CAUSE, "%u bytes arrive, %u do not%s", path->largest, path->mtu,
            path->largest < RDMUD_MIN_MTU ? ""
                                          : "; until it is mended, a job should set mtu that low");
    } else if (RDMUD_VERDICT_LOSSY == verdict) {
        say(CAUSE, "%.2f%% lost: %u of %u packets", rdmud_path_loss_percent(path), path->lost,
            path->sent);
    } else if (RDMUD_VERDICT_SLOW == verdict) {
        say(CAUSE, "%.1f us and %.2f Gbit/s, where the median is %.1f us and %.2f Gbit/s",
            path->microseconds, path->gigabits, norm->microseconds, norm->gigabits);
    }
}

static void print_error(const rdmud_host_t *host, const rdmud_path_t *path)
{
    if (0 != path->error) {
        say(CAUSE, "%s could not send: %s", host->name, strerror(path->error));
    }
}

static void print_path(const rdmud_judge_t *judge, int host, const rdmud_path_t *path,
                       rdmud_verdict_t verdict)
{
    const rdmud_host_t *hosts = judge->cluster->hosts;
    bool both_ways = RDMUD_VERDICT_BLOCKED == verdict;
    print_end("  ", &hosts[host], path->port, !both_ways);
    print_end(both_ways ? " <-> " : " -> ", &hosts[path->peer], path->peer_port, false);
    printf("\n");
    print_evidence(judge, path, verdict);
    print_error(&hosts[host], path);
    if (both_ways) {
        print_error(&hosts[path->peer], rdmud_path_back(judge->cluster, host, path));
    }
}

static void print_strangers(const rdmud_host_t *host, const rdmud_host_t *peer)
{
    printf("  %s <-> %s\n", host->name, peer->name);
    for (int port = 0; port < host->port_count + peer->port_count; port++) {
        bool is_ours = port < host->port_count;
        print_end(CAUSE, is_ours ? host : peer, is_ours ? port : port - host->port_count, false);
        printf("\n");
    }
}

static void count_link(census_t *census, int host, int peer, rdmud_verdict_t there,
                       rdmud_verdict_t back)
{
    bool is_bad = rdmud_verdict_is_bad(there) || rdmud_verdict_is_bad(back);
    census->unrouted += RDMUD_VERDICT_UNROUTED == there;
    census->links += RDMUD_VERDICT_UNROUTED != there;
    census->bad_links += is_bad;
    census->bad_links_of[host] += is_bad;
    census->bad_links_of[peer] += is_bad;
    census->found[there]++;
    census->found[back] += back < RDMUD_VERDICT_BLOCKED; /* the worse ones are told once */
}

static void count_links(census_t *census, int host, int peer)
{
    const rdmud_judge_t *judge = census->judge;
    rdmud_paths_t paths = rdmud_paths_to(&judge->cluster->paths[host], peer);
    if (0 == paths.count) {
        count_link(census, host, peer, RDMUD_VERDICT_NO_PATH, RDMUD_VERDICT_NO_PATH);
    }
    for (const rdmud_path_t *path = paths.items; path < paths.items + paths.count; path++) {
        count_link(census, host, peer, rdmud_judge_path(judge, host, path),
                   rdmud_judge_path(judge, peer, rdmud_path_back(judge->cluster, host, path)));
    }
}

/* Prints at most `most` entries, and returns their number. */
static size_t list_between(const rdmud_judge_t *judge, int host, int peer, rdmud_verdict_t verdict,
                           size_t most)
{
    rdmud_paths_t paths = rdmud_paths_to(&judge->cluster->paths[host], peer);
    if (0 == paths.count && RDMUD_VERDICT_NO_PATH == verdict) {
        print_strangers(&judge->cluster->hosts[host], &judge->cluster->hosts[peer]);
        return 1;
    }
    size_t listed = 0;
    for (int i = 0; i < paths.count && listed < most; i++) {
        if (verdict == rdmud_judge_path(judge, host, &paths.items[i])) {
            print_path(judge, host, &paths.items[i], verdict);
            listed++;
        }
    }
    return listed;
}

static void list_kind(const census_t *census, rdmud_verdict_t verdict)
{
    int host_count = census->judge->cluster->host_count;
    size_t found = census->found[verdict];
    size_t most = census->lists_all ? found : RDMUD_MIN(found, (size_t) MOST_OF_A_KIND);
    size_t left = most;
    printf("\n");
    rdmud_print_wrapped("", headings[verdict]);
    for (int host = 0; host < host_count && left > 0; host++) {
        int first = verdict >= RDMUD_VERDICT_BLOCKED ? host + 1 : 0;
        for (int peer = first; peer < host_count && left > 0; peer++) {
            left -= list_between(census->judge, host, peer, verdict, left);
        }
    }
    if (most < found) {
        printf("  and %zu more; --all lists them\n", found - most);
    }
}

/* A broken host spoils its link to every other host, so its count stands out. This clears the
 * counts that it prints. */
static void name_suspects(census_t *census)
{
    const rdmud_cluster_t *cluster = census->judge->cluster;
    size_t *counts = census->bad_links_of;
    size_t highest = 0;
    for (int named = 0; named < MOST_SUSPECTS && cluster->host_count > 2; named++) {
        int worst = 0;
        for (int host = 1; host < cluster->host_count; host++) {
            worst = counts[host] > counts[worst] ? host : worst;
        }
        highest = RDMUD_MAX(highest, counts[worst]);
        if (counts[worst] < 2 || 2 * counts[worst] <= highest) {
            return;
        }
        printf("%s  %s: %zu\n", 0 == named ? "\nHosts with the most bad links:\n" : "",
               cluster->hosts[worst].name, counts[worst]);
        counts[worst] = 0;
    }
}

static size_t list_problems(const rdmud_cluster_t *cluster, bool lists_all)
{
    size_t found = 0;
    for (const rdmud_host_t *host = cluster->hosts; host < cluster->hosts + cluster->host_count;
         host++) {
        if ('\0' != host->problem[0] && (found++ < MOST_OF_A_KIND || lists_all)) {
            printf("%s",
                   1 == found ? "\nHosts with a problem; rdmud-info there tells more.\n" : "");
            printf("  %s\n", host->name);
            rdmud_print_wrapped(CAUSE, host->problem);
        }
    }
    if (found > MOST_OF_A_KIND && !lists_all) {
        printf("  and %zu more; --all lists them\n", found - MOST_OF_A_KIND);
    }
    return found;
}

static void conclude(const census_t *census, size_t problems)
{
    printf("\n");
    if (census->unrouted > 0) {
        say("",
            "Not counted: %zu pair%s of ports that cannot talk, between hosts that have a better "
            "suited pair.",
            census->unrouted, rdmud_plural(census->unrouted));
    }
    printf("%s: %zu of %zu link%s bad among %d hosts",
           0 == census->bad_links + problems ? "OK" : "BAD", census->bad_links, census->links,
           rdmud_plural(census->links), census->judge->cluster->host_count);
    if (problems > 0) {
        printf("; %zu host%s with a problem", problems, rdmud_plural(problems));
    }
    printf("\n");
}

bool rdmud_check_print_faults(const rdmud_judge_t *judge, bool lists_all)
{
    int host_count = judge->cluster->host_count;
    census_t census = {judge, lists_all,
                       .bad_links_of = rdmud_allocate(host_count, sizeof(size_t))};
    for (int host = 0; host < host_count; host++) {
        for (int peer = host + 1; peer < host_count; peer++) {
            count_links(&census, host, peer);
        }
    }
    size_t problems = list_problems(judge->cluster, lists_all);
    for (int verdict = RDMUD_VERDICT_COUNT - 1; rdmud_verdict_is_bad(verdict); verdict--) {
        if (census.found[verdict] > 0) {
            list_kind(&census, verdict);
        }
    }
    name_suspects(&census);
    conclude(&census, problems);
    free(census.bad_links_of);
    return 0 == census.bad_links + problems;
}
