#include "rdmud_build.h"

#include "tools/info.h"
#include "tools/prose.h"

#include <stdio.h>
#include <string.h>

typedef struct widths {
    int name;
    int interface;
    int address;
} widths_t;

static const char *or_dash(const char *text)
{
    return '\0' == text[0] ? "-" : text;
}

static widths_t measure(const rdmud_survey_t *survey)
{
    widths_t widths = {sizeof("PORT") - 1, sizeof("INTERFACE") - 1, sizeof("ADDRESS") - 1};
    for (int i = 0; i < survey->count; i++) {
        const rdmud_port_t *port = &survey->findings[i].port;
        char address[RDMUD_TEXT_SIZE];
        rdmud_port_print_address(port, address);
        widths.name = RDMUD_MAX(widths.name, (int) strlen(port->name));
        widths.interface = RDMUD_MAX(widths.interface, (int) strlen(port->interface));
        widths.address = RDMUD_MAX(widths.address, (int) strlen(address));
    }
    return widths;
}

static void print_row(const widths_t *widths, const char *const cells[7])
{
    printf("%-*s  %-8s  %-10s  %-*s  %-*s  %5s  %6s\n", widths->name, cells[0], cells[1], cells[2],
           widths->interface, cells[3], widths->address, cells[4], cells[5], cells[6]);
}

static void print_finding(const widths_t *widths, const rdmud_finding_t *finding, bool is_verbose)
{
    const rdmud_port_t *port = &finding->port;
    char address[RDMUD_TEXT_SIZE];
    char mtu[16] = "-";
    char speed[16] = "-";
    rdmud_port_print_address(port, address);
    if (0 != port->address.mtu) {
        snprintf(mtu, sizeof(mtu), "%u", port->address.mtu);
    }
    if (0 != port->megabits) {
        snprintf(speed, sizeof(speed), "%g", port->megabits / 1000.0);
    }
    print_row(widths, (const char *[]){port->name, rdmud_standing_name(finding->standing),
                                       rdmud_fabric_name(port), or_dash(port->interface),
                                       or_dash(address), mtu, speed});
    if (RDMUD_CHOSEN != finding->standing) {
        rdmud_print_wrapped("    why:    ", port->why_not);
    }
    if (is_verbose && '\0' != finding->probed[0]) {
        rdmud_print_wrapped("    probed: ", finding->probed);
    }
}

static void print_choice(const rdmud_survey_t *survey)
{
    if (0 == survey->chosen_count) {
        printf("A job that names rdmud would not start.\n");
        return;
    }
    printf("A job would use %s on", survey->uses_adapter ? "verbs" : "UDP");
    for (int i = 0, listed = 0; i < survey->count; i++) {
        if (RDMUD_CHOSEN == survey->findings[i].standing) {
            printf("%s %s", 0 == listed++ ? "" : ",", survey->findings[i].port.name);
        }
    }
    bool needs_naming = !survey->uses_adapter && RDMUD_LINK_AUTO == survey->params->link;
    printf("%s.\n", needs_naming ? ", if it names rdmud (--mca btl rdmud,self)" : "");
}

static void print_settings(const char *host, const rdmud_survey_t *survey)
{
    const rdmud_params_t *params = survey->params;
    printf("rdmud %s on %s: link=%s", RDMUD_VERSION, host, rdmud_params_link_name(params));
    if ('\0' != params->if_include[0]) {
        printf(" if_include=%s", params->if_include);
    }
    if ('\0' != params->if_exclude[0]) {
        printf(" if_exclude=%s", params->if_exclude);
    }
    printf("\n");
}

static void print_legend(void)
{
    printf("\n"
           "STATE   a job's traffic takes the ports that are chosen; each other one says why not\n"
           "FABRIC  what the port sends on: udp needs no adapter, and the others are RDMA\n"
           "MTU     bytes in rdmud's largest datagram, which is less than the interface's MTU\n"
           "GBIT/S  the speed that the port reports, not a measurement; - is unknown\n");
}

/* Prints the faults or the other tips, under the heading, and returns how many there are. */
static int print_tips(const rdmud_advice_t *advice, bool faults, const char *heading)
{
    int count = 0;
    for (int i = 0; i < advice->count; i++) {
        if (faults == advice->tips[i].is_fault) {
            printf("%s", 0 == count++ ? heading : "");
            rdmud_print_wrapped("  - ", advice->tips[i].text);
        }
    }
    return count;
}

void rdmud_info_print_text(const char *host, const rdmud_survey_t *survey,
                           const rdmud_advice_t *advice, bool is_verbose)
{
    print_settings(host, survey);
    print_choice(survey);
    printf("\n");
    widths_t widths = measure(survey);
    print_row(&widths,
              (const char *[]){"PORT", "STATE", "FABRIC", "INTERFACE", "ADDRESS", "MTU", "GBIT/S"});
    for (int i = 0; i < survey->count; i++) {
        print_finding(&widths, &survey->findings[i], is_verbose);
    }
    if ('\0' != survey->why_no_verbs[0]) {
        rdmud_print_wrapped("No verbs port: ", survey->why_no_verbs);
    }
    if ('\0' != survey->why_no_udp[0]) {
        rdmud_print_wrapped("No UDP port: ", survey->why_no_udp);
    }
    print_legend();
    if (0 == print_tips(advice, true, "\nTo fix, most urgent first:\n")) {
        printf("\nNothing to fix.\n");
    }
    (void) print_tips(advice, false, "\nNot wrong, but could be faster:\n");
}
