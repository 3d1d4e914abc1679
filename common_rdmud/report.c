#include "common_rdmud/report.h"

#include "common_rdmud/transport.h"
#include "link/rc.h"

#include <inttypes.h>
#include <stdio.h>

static bool has_sent(int port)
{
    bool found = false;
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        const rdmud_link_t *link = rdmud_transport.contexts[i].open.links[port];
        found |= 0 != link->posts || (NULL != link->rc && 0 != link->rc->link.posts);
    }
    return found;
}

static void print_ports(FILE *line, const rdmud_open_ports_t *open)
{
    int count = 0;
    (void) fputs(" ports=", line);
    for (int i = 0; i < open->count; i++) {
        if (has_sent(i)) {
            (void) fprintf(line, "%s%s", 0 == count++ ? "" : ",", open->ports[i].name);
        }
    }
    (void) fputs(0 == count ? "none\n" : "\n", line);
}

void rdmud_report(const rdmud_statistics_t *statistics)
{
    /* Built first and written once, so that the lines of many ranks do not mix. */
    char text[4096] = "";
    FILE *line = fmemopen(text, sizeof(text) - 1, "w");
    if (NULL == line) {
        return;
    }
    const rdmud_open_ports_t *open = &rdmud_main_context()->open;
    const char *link = 0 != statistics->shm_bytes ? "shm" : "none";
    if (0 != statistics->sent_packets + statistics->received_packets) {
        link = rdmud_port_kind_name(open->ports[0].kind);
    }
    (void) fprintf(line, "rdmud: rank=%u link=%s", OPAL_PROC_MY_NAME.vpid, link);
#define PRINT(name, meaning) (void) fprintf(line, " " #name "=%" PRIu64, statistics->name);
    RDMUD_STATISTICS(PRINT)
    print_ports(line, open);
    (void) fclose(line);
    (void) fputs(text, stderr);
}
