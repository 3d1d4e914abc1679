#include "common_rdmud/runtime/ports.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/params.h"
#include "link/discovery/locality.h"
#include "link/discovery/port_table.h"
#include "link/udp/udp.h"

#include <stdio.h>
#include <string.h>

typedef struct findings {
    char lines[4096];    /* why each port was passed over */
    bool adapter_failed; /* a verbs port that the user's lists allow */
    int most_ports;
} findings_t;

const char *rdmud_port_kind_name(rdmud_port_kind_t kind)
{
    static const char *const names[] = {
        [RDMUD_PORT_VERBS] = "verbs", [RDMUD_PORT_UDP] = "udp", [RDMUD_PORT_IWARP] = "iwarp"};
    return names[kind];
}

const rdmud_port_t *rdmud_port_of(const rdmud_open_ports_t *open, const rdmud_link_t *link)
{
    int index = 0;
    while (link != open->links[index]) {
        index++;
    }
    return &open->ports[index];
}

static void pass_over(findings_t *findings, const char *name, const char *reason)
{
    rdmud_log(RDMUD_LOG_PORTS, "not using %s: %s", name, reason);
    size_t used = strlen(findings->lines);
    (void) snprintf(findings->lines + used, sizeof(findings->lines) - used, "\n  %s: %s", name,
                    reason);
}

static void try_port(rdmud_open_ports_t *open, rdmud_port_t *port,
                     const rdmud_link_settings_t *settings, findings_t *findings)
{
    if (!port->selected) {
        pass_over(findings, port->name, "left out by if_include or if_exclude");
        return;
    }
    if (open->count == findings->most_ports) {
        pass_over(findings, port->name, "max_modules ports are open");
        return;
    }
    port->link_index = open->count;
    rdmud_link_t *link =
        rdmud_port_is_usable(port) ? rdmud_link_open(port, settings, port->why_not) : NULL;
    if (NULL == link) {
        findings->adapter_failed |= RDMUD_PORT_UDP != port->kind;
        pass_over(findings, port->name, port->why_not);
        return;
    }
    char address[RDMUD_TEXT_SIZE];
    rdmud_address_print(&link->address, address);
    rdmud_log(RDMUD_LOG_PORTS, "using %s as %s %d: %s, MTU %u", port->name,
              0 == open->module_count ? "module" : "standby", open->count - open->module_count,
              address, link->address.mtu);
    open->ports[open->count] = *port;
    open->ports[open->count].address.port = link->address.port; /* it tells SRD from UD */
    open->links[open->count++] = link;
}

static void try_kind(rdmud_open_ports_t *open, rdmud_port_kind_t kind,
                     const rdmud_link_settings_t *settings, findings_t *findings)
{
    rdmud_port_t *ports = NULL;
    char why_none[RDMUD_TEXT_SIZE];
    int count = rdmud_ports_find(kind, settings, &ports, why_none);
    if (0 == count) {
        pass_over(findings, rdmud_port_kind_name(kind), why_none);
    }
    rdmud_locality_sort(ports, count);
    for (int i = 0; i < count; i++) {
        try_port(open, &ports[i], settings, findings);
    }
    free(ports);
}

/* A job of one rank may still send to itself and make windows. */
static void open_private_port(rdmud_open_ports_t *open, const rdmud_link_settings_t *settings,
                              findings_t *findings)
{
    if (RDMUD_LINK_VERBS == rdmud_params.link || '\0' != settings->include[0]) {
        RDMUD_HELP("no-port-needed", rdmud_params_link_name(&rdmud_params), settings->include,
                   findings->lines);
    }
    rdmud_port_t port = rdmud_udp_private_port();
    findings->adapter_failed = false;
    try_port(open, &port, settings, findings);
}

static rdmud_link_settings_t settings_for(rdmud_name_t self)
{
    rdmud_link_settings_t settings = rdmud_params_for_links(self);
    settings.uses_threads = true;
    return settings;
}

void rdmud_ports_open(rdmud_open_ports_t *open, rdmud_name_t self, bool asked)
{
    rdmud_link_settings_t settings = settings_for(self);
    findings_t findings = {.most_ports = rdmud_params.max_modules};
    open->count = open->module_count = 0;
    if (RDMUD_LINK_UDP != rdmud_params.link) {
        try_kind(open, RDMUD_PORT_VERBS, &settings, &findings);
    }
    open->module_count = open->count;
    if (asked && RDMUD_LINK_AUTO == rdmud_params.link && 0 != open->count
        && RDMUD_PORT_VERBS == open->ports[open->count - 1].kind) {
        findings.most_ports = RDMUD_MIN(open->count + RDMUD_STANDBY_PORTS, RDMUD_MAX_LINKS);
        try_kind(open, RDMUD_PORT_UDP, &settings, &findings);
    }
    if (0 != open->module_count || !asked) {
        return;
    }
    findings_t verbs_findings = findings;
    if (RDMUD_LINK_VERBS != rdmud_params.link) {
        try_kind(open, RDMUD_PORT_UDP, &settings, &findings);
    }
    if (0 == open->count && 1 == rdmud_job_size()) {
        open_private_port(open, &settings, &findings);
    }
    open->module_count = open->count;
    if (0 == open->count) {
        RDMUD_FATAL("no-port", rdmud_params_link_name(&rdmud_params), settings.include,
                    settings.exclude, findings.lines);
    }
    if (findings.adapter_failed) {
        RDMUD_HELP("fell-back-to-udp", verbs_findings.lines);
    }
}

void rdmud_ports_open_again(rdmud_open_ports_t *open, const rdmud_open_ports_t *first,
                            rdmud_name_t self)
{
    rdmud_link_settings_t settings = settings_for(self);
    *open = *first;
    for (int i = 0; i < open->count; i++) {
        rdmud_port_t *port = &open->ports[i];
        open->links[i] = rdmud_link_open(port, &settings, port->why_not);
        if (NULL == open->links[i]) {
            RDMUD_FATAL("cannot-start", "an endpoint for each of its contexts", port->why_not);
        }
        port->address.port = open->links[i]->address.port;
    }
}

void rdmud_ports_close(rdmud_open_ports_t *open)
{
    for (int i = 0; i < open->count; i++) {
        open->links[i]->ops->close(open->links[i]);
    }
    open->count = 0;
}
