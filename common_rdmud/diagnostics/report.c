#include "common_rdmud/diagnostics/report.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/diagnostics/report_peers.h"
#include "common_rdmud/diagnostics/statistics.h"
#include "common_rdmud/diagnostics/usage.h"
#include "common_rdmud/runtime/transport.h"

#include <inttypes.h>
#include <stdio.h>

static void print_ports(FILE *line, const rdmud_open_ports_t *open)
{
    int count = 0;
    (void) fputs(" ports=", line);
    for (int i = 0; i < open->count; i++) {
        if (rdmud_has_sent_on(i)) {
            (void) fprintf(line, "%s%s", 0 == count++ ? "" : ",", open->ports[i].name);
        }
    }
    (void) fputs(0 == count ? "none" : "", line);
}

static void report_timers(void)
{
#define NAME(name) #name,
    static const char *const names[] = {RDMUD_STEPS(NAME)};
    for (int step = 0; step < RDMUD_STEP_COUNT; step++) {
        uint64_t laps = 0;
        rdmud_time_t total = 0;
        for (int i = 0; i < rdmud_transport.context_count; i++) {
            laps += rdmud_transport.contexts[i].stopwatch.laps[step];
            total += rdmud_transport.contexts[i].stopwatch.totals[step];
        }
        rdmud_print_line("rdmud-timer: rank=%u step=%s calls=%" PRIu64 " mean_ns=%" PRIu64 "",
                         OPAL_PROC_MY_NAME.vpid, names[step], laps, total / RDMUD_MAX(laps, 1));
    }
}

void rdmud_report(const rdmud_statistics_t *statistics)
{
    char text[4096] = "";
    FILE *line = fmemopen(text, sizeof(text) - 1, "w");
    if (NULL == line) {
        return;
    }
    const rdmud_open_ports_t *open = &rdmud_main_context()->open;
    const char *link = 0 != statistics->shm_bytes ? "shm" : "none";
    for (int i = open->count - 1; i >= 0; i--) {
        link = rdmud_has_sent_on(i) ? rdmud_port_kind_name(open->ports[i].kind) : link;
    }
    (void) fprintf(line, "rdmud: rank=%u link=%s", OPAL_PROC_MY_NAME.vpid, link);
#define PRINT(name, meaning) (void) fprintf(line, " " #name "=%" PRIu64, statistics->name);
    RDMUD_STATISTICS(PRINT)
    print_ports(line, open);
    (void) fclose(line);
    rdmud_print_line("%s", text);
    if (rdmud_usage_is_wanted()) {
        rdmud_usage_report();
        rdmud_report_peers();
        if (RDMUD_ENABLE_TIMERS) {
            report_timers();
        }
    }
}
