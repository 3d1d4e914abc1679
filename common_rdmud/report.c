#include "common_rdmud/report.h"

#include "common_rdmud/compat.h"

#include <inttypes.h>
#include <stdio.h>

static void print_links(FILE *line, const rdmud_open_ports_t *open)
{
    uint64_t posts = 0;
    uint64_t errors = 0;
    (void) fputs(" ports=", line);
    for (int i = 0; i < open->count; i++) {
        const rdmud_link_t *link = open->links[i];
        if (0 != link->posts) {
            (void) fprintf(line, "%s%s", 0 == posts ? "" : ",", open->ports[i].name);
        }
        posts += link->posts;
        errors += link->errors;
    }
    (void) fprintf(line, "%s posts=%" PRIu64 " link_errors=%" PRIu64, 0 == posts ? "none" : "",
                   posts, errors);
}

void rdmud_report(const rdmud_open_ports_t *open, const rdmud_counters_t *counters,
                  const rdmud_tally_t *tally)
{
    /* Built first and written once, so that the lines of many ranks do not mix. */
    char text[4096] = "";
    FILE *line = fmemopen(text, sizeof(text) - 1, "w");
    if (NULL == line) {
        return;
    }
    const char *link = 0 != tally->shm_bytes ? "shm" : "none";
    if (0 != counters->sent_packets + counters->received_packets) {
        link = rdmud_port_kind_name(open->ports[0].kind);
    }
    (void) fprintf(line, "rdmud: rank=%u link=%s", OPAL_PROC_MY_NAME.vpid, link);
#define PRINT_COUNTER(name, meaning) (void) fprintf(line, " " #name "=%" PRIu64, counters->name);
    RDMUD_COUNTERS(PRINT_COUNTER)
#define PRINT_TALLY(name, meaning) (void) fprintf(line, " " #name "=%" PRIu64, tally->name);
    RDMUD_TALLY(PRINT_TALLY)
    print_links(line, open);
    (void) fputc('\n', line);
    (void) fclose(line);
    (void) fputs(text, stderr);
}
