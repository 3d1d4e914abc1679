#include "common_rdmud/diagnostics/summary.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/diagnostics/statistics.h"
#include "common_rdmud/ompi/final_reduce.h"
#include "common_rdmud/runtime/transport.h"
#include "link/text.h"
#include "workarounds/common/ulfm.h"

#include <inttypes.h>
#include <stdio.h>

#define LEAD "rdmud-summary: "

enum {
    /* Loss deserves attention from one packet in so many, if it is more than a handful. */
    PACKETS_PER_LOSS = 1000,
    FEWEST_LOSSES = 10,
    HOST_SIZE = 64,
};

/* The counters that a healthy job leaves at 0, each with what it counts and the cure. */
/* clang-format off */
#define SYMPTOMS(X) \
    X(rc_failures, "connections broke or could not be made, and datagrams did their work", \
      "look at memlock with rdmud-info, and at the link with rdmud-check") \
    X(pin_failures, "buffers could not be pinned, and were copied", \
      "raise the memlock limit, as rdmud-info tells") \
    X(path_changes, "traffic moved to another pair of ports", \
      "find the port that does not answer with rdmud-check, and mend it or name it in if_exclude") \
    X(mtu_reductions, "a path dropped large packets", \
      "find it with rdmud-check, and raise its MTU or set mtu") \
    X(link_errors, "the network refused packets, or they completed in error", \
      "look at that host's kernel log and its port's error counters") \
    X(envelope_sends, "small messages waited because their receiver had too many unmatched", \
      "post the receives earlier, or raise mtl_rdmud_unexpected_budget") \
    X(stray_packets, "packets arrived that were not for this job", \
      "they were dropped; if it recurs, give rdmud a udp_port_range or a qkey of its own") \
    X(malformed_packets, "packets of this job made no sense", \
      "the network corrupts data, or rdmud has a fault; run rdmud-selftest and report it")
/* clang-format on */

/* What ranks are counted by. The first are the kinds of port that a rank has sent on. */
typedef enum trait {
    ON_VERBS,
    ON_IWARP,
    ON_UDP,
    ON_SHM,
    WITHOUT_PORT,
    RESENDING,
#define SYMPTOM_CONSTANT(counter, meaning, cure) WITH_##counter,
    SYMPTOMS(SYMPTOM_CONSTANT) TRAIT_COUNT
} trait_t;

/* The ranks that have a trait, and the lowest of those that have most of it. */
typedef struct group {
    uint64_t most;
    uint32_t count;
    uint32_t rank;
    char host[HOST_SIZE];
} group_t;

typedef struct summary {
    uint64_t ranks;
    rdmud_statistics_t total;
    group_t groups[TRAIT_COUNT];
} summary_t;

static void note(summary_t *summary, trait_t trait, uint64_t amount)
{
    if (0 != amount) {
        group_t *group = &summary->groups[trait];
        *group = (group_t){.most = amount, .count = 1, .rank = OPAL_PROC_MY_NAME.vpid};
        (void) snprintf(group->host, sizeof(group->host), "%s", opal_process_info.nodename);
    }
}

static void fill(void *record)
{
    static const trait_t traits[] = {
        [RDMUD_PORT_VERBS] = ON_VERBS, [RDMUD_PORT_IWARP] = ON_IWARP, [RDMUD_PORT_UDP] = ON_UDP};
    summary_t *summary = record;
    *summary = (summary_t){.ranks = 1, .total = rdmud_statistics()};
    const rdmud_open_ports_t *open = &rdmud_main_context()->open;
    for (int i = 0; i < open->count; i++) {
        note(summary, traits[open->ports[i].kind], rdmud_has_sent_on(i));
    }
    note(summary, ON_SHM, 0 != summary->total.shm_bytes);
    note(summary, WITHOUT_PORT, 0 == open->count);
    note(summary, RESENDING, summary->total.retransmits);
#define NOTE_SYMPTOM(counter, meaning, cure) note(summary, WITH_##counter, summary->total.counter);
    SYMPTOMS(NOTE_SYMPTOM)
}

/* `other` holds higher ranks. */
static void merge(void *record, const void *other)
{
    summary_t *summary = record;
    const summary_t *more = other;
    summary->ranks += more->ranks;
#define ADD(name, meaning) summary->total.name += more->total.name;
    RDMUD_STATISTICS(ADD)
    for (int i = 0; i < TRAIT_COUNT; i++) {
        group_t *group = &summary->groups[i];
        uint32_t count = group->count + more->groups[i].count;
        if (more->groups[i].most > group->most) {
            *group = more->groups[i];
        }
        group->count = count;
    }
}

static double percent(uint64_t part, uint64_t whole)
{
    return 0 == whole ? 0 : 100.0 * (double) RDMUD_MIN(part, whole) / (double) whole;
}

static void append_bytes(char *text, uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double amount = (double) bytes;
    int unit = 0;
    for (; amount >= 999.5; unit++) {
        amount /= 1000;
    }
    rdmud_text_append(text, "%.3g %s", amount, units[unit]);
}

static void print_links(const summary_t *summary)
{
    static const char *const names[] = {
        [ON_VERBS] = "verbs", [ON_IWARP] = "iwarp", [ON_UDP] = "udp", [ON_SHM] = "shm"};
    char text[RDMUD_TEXT_SIZE] = "";
    for (int i = ON_VERBS; i <= ON_SHM; i++) {
        if (0 != summary->groups[i].count) {
            rdmud_text_append(text, "%s%s on %u", '\0' == text[0] ? "" : ", ", names[i],
                              summary->groups[i].count);
        }
    }
    rdmud_print_line(LEAD "links: %s of %" PRIu64 " ranks", '\0' == text[0] ? "used by none" : text,
                     summary->ranks);
}

static void print_traffic(const rdmud_statistics_t *total)
{
    uint64_t bytes = total->sent_bytes + total->rdma_bytes;
    char text[RDMUD_TEXT_SIZE] = "";
    append_bytes(text, bytes);
    rdmud_text_append(text, " over the network, %.0f%% of it by RDMA",
                      percent(total->rdma_bytes, bytes));
    if (0 != total->shm_bytes) {
        rdmud_text_append(text, "; ");
        append_bytes(text, total->shm_bytes);
        rdmud_text_append(text, " through shared memory");
    }
    rdmud_print_line(LEAD "moved: %s", text);
}

static bool is_complete(const summary_t *summary)
{
    return summary->ranks == rdmud_job_size();
}

/* The other retransmits reached a receiver that had the packet already, or had refused it. Only
 * the receivers count those, so this holds only for a complete summary. */
static uint64_t lost_packets(const rdmud_statistics_t *total)
{
    uint64_t not_lost = total->duplicates + total->refused_packets;
    return total->retransmits - RDMUD_MIN(total->retransmits, not_lost);
}

static uint64_t datagrams(const rdmud_statistics_t *total)
{
    return total->sent_packets - RDMUD_MIN(total->sent_packets, total->rc_packets);
}

static void print_loss(const summary_t *summary)
{
    uint64_t lost = lost_packets(&summary->total);
    uint64_t sent = datagrams(&summary->total);
    if (is_complete(summary)) {
        rdmud_print_line(LEAD "lost: %" PRIu64 " of %" PRIu64 " datagrams (%.3g%%)", lost, sent,
                         percent(lost, sent));
    } else {
        rdmud_print_line(LEAD "lost: unknown without the counters of every rank");
    }
}

/* Prints the finding if any rank is in the group, and returns whether it did. */
static bool flag(const group_t *group, const char *finding, const char *cure)
{
    if (0 == group->count) {
        return false;
    }
    rdmud_print_line(LEAD "attention: %s (%s rank %u on %s)", finding,
                     1 == group->count ? "only" : "such as", group->rank, group->host);
    rdmud_print_line(LEAD "     cure: %s", cure);
    return true;
}

static bool flag_symptom(const group_t *group, const char *counter, uint64_t total,
                         const char *meaning, const char *cure)
{
    char finding[RDMUD_TEXT_SIZE];
    rdmud_text_set(finding, "%s: %s=%" PRIu64, meaning, counter, total);
    return flag(group, finding, cure);
}

static bool flag_links(const summary_t *summary)
{
    const group_t *groups = summary->groups;
    bool found = flag(&groups[WITHOUT_PORT], "rdmud had no port, and left the traffic to others",
                      "run rdmud-info on that host");
    if (0 != groups[ON_VERBS].count + groups[ON_IWARP].count) {
        found |= flag(&groups[ON_UDP], "some traffic took UDP, which is slower than verbs",
                      "rdmud-check on the job's hosts finds the one that verbs does not reach");
    }
    uint64_t lost = lost_packets(&summary->total);
    if (is_complete(summary) && lost >= FEWEST_LOSSES
        && lost >= datagrams(&summary->total) / PACKETS_PER_LOSS) {
        found |= flag(&groups[RESENDING], "packets were lost, and had to be sent again",
                      0 != groups[ON_UDP].count
                          ? "find the link with rdmud-check, and raise net.core.rmem_max to 4 MiB"
                          : "find the link with rdmud-check, and look at its flow control");
    }
    return found;
}

static void print(const void *record)
{
    const summary_t *summary = record;
    const rdmud_statistics_t *total = &summary->total;
    print_links(summary);
    print_traffic(total);
    print_loss(summary);
    bool found = flag_links(summary);
#define FLAG_SYMPTOM(counter, meaning, cure) \
    found |=                                 \
        flag_symptom(&summary->groups[WITH_##counter], #counter, total->counter, meaning, cure);
    SYMPTOMS(FLAG_SYMPTOM)
    if (!is_complete(summary)) {
        rdmud_print_line(LEAD "attention: this leaves out %" PRIu64 " of the job's %u ranks",
                         rdmud_job_size() - summary->ranks, rdmud_job_size());
        rdmud_print_line(0 != rdmud_ulfm_failures ? LEAD "    cause: ranks have failed"
                                                  : LEAD
                             "     cure: give every rank this version of rdmud, and summary=1");
    } else if (!found) {
        rdmud_print_line(LEAD "nothing needs attention");
    }
}

void rdmud_summary_arrange(void)
{
    static summary_t record;
    static summary_t arrival;
    static const rdmud_final_reduce_t reduce = {.size = sizeof(summary_t),
                                                .record = &record,
                                                .arrival = &arrival,
                                                .fill = fill,
                                                .merge = merge,
                                                .finish = print};
    rdmud_final_reduce_arrange(0 == rdmud_params.summary ? NULL : &reduce);
}
