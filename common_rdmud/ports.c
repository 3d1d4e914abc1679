#include "common_rdmud/ports.h"

#include "common_rdmud/messages.h"
#include "common_rdmud/params.h"
#include "link/memlock.h"

#include <stdio.h>
#include <string.h>

/* Why each port was passed over, a line each. */
typedef struct findings {
    char lines[4096];
    bool asked;
    bool adapter_failed; /* a verbs port that the user's lists allow */
} findings_t;

const char *rdmud_port_kind_name(rdmud_port_kind_t kind)
{
    static const char *const names[] = {
        [RDMUD_PORT_VERBS] = "verbs", [RDMUD_PORT_UDP] = "udp", [RDMUD_PORT_IWARP] = "iwarp"};
    return names[kind];
}

static rdmud_link_settings_t settings_from_params(rdmud_name_t self)
{
    const rdmud_params_t *params = &rdmud_params;
    return (rdmud_link_settings_t){.include = params->if_include,
                                   .exclude = params->if_exclude,
                                   .self = self,
                                   .mtu = RDMUD_AUTO == params->mtu ? 0 : params->mtu,
                                   .traffic_class = params->traffic_class,
                                   .send_depth = params->send_depth,
                                   .receive_depth = params->receive_depth,
                                   .repost_watermark = params->repost_watermark,
                                   .cq_size = RDMUD_AUTO == params->cq_size ? 0 : params->cq_size,
                                   .inline_size = params->inline_size,
                                   .qkey = params->qkey,
                                   .start_psn = params->start_psn,
                                   .pkey = params->pkey,
                                   .service_level = params->service_level,
                                   .source_path_bits = params->source_path_bits,
                                   .gid_index = params->gid_index,
                                   .rc_max = params->rc_max,
                                   .rc_send_depth = params->rc_send_depth,
                                   .rc_receive_depth = params->rc_receive_depth,
                                   .use_srq = 0 != params->srq,
                                   .srq_depth = params->srq_depth,
                                   .rc_mode = (rdmud_rc_mode_t) params->rc_mode,
                                   .use_odp = 0 != params->odp,
                                   .udp_port_min = params->udp_port_range[0],
                                   .udp_port_max = params->udp_port_range[1],
                                   .udp_buffer = params->udp_buffer,
                                   .udp_offload = 0 != params->udp_offload};
}

static void pass_over(findings_t *findings, const char *name, const char *reason)
{
    rdmud_log(RDMUD_LOG_PORTS, "not using %s: %s", name, reason);
    size_t used = strlen(findings->lines);
    (void) snprintf(findings->lines + used, sizeof(findings->lines) - used, "\n  %s: %s", name,
                    reason);
}

/* Starting comes later, when peers already count on the port, and a failure then ends the job.
 * Unasked, rdmud must not risk that, so under a limit on pinned memory it rehearses. */
static bool can_start(rdmud_port_t *port, const rdmud_link_settings_t *settings)
{
    rdmud_link_t *link = rdmud_link_open(port, settings, port->why_not);
    if (NULL == link) {
        return false;
    }
    bool started = rdmud_link_start(link, port->why_not);
    link->ops->close(link);
    return started;
}

static void try_port(rdmud_open_ports_t *open, rdmud_port_t *port,
                     const rdmud_link_settings_t *settings, findings_t *findings)
{
    if (!port->selected) {
        pass_over(findings, port->name, "left out by if_include or if_exclude");
        return;
    }
    if (open->count == rdmud_params.max_modules) {
        pass_over(findings, port->name, "max_modules ports are open");
        return;
    }
    bool is_usable =
        '\0' == port->why_not[0]
        && (findings->asked || SIZE_MAX == rdmud_memlock_allowance() || can_start(port, settings));
    rdmud_link_t *link = is_usable ? rdmud_link_open(port, settings, port->why_not) : NULL;
    if (NULL == link) {
        findings->adapter_failed |= RDMUD_PORT_UDP != port->kind;
        pass_over(findings, port->name, port->why_not);
        return;
    }
    char address[RDMUD_TEXT_SIZE];
    rdmud_address_print(&link->address, address);
    rdmud_log(RDMUD_LOG_PORTS, "using %s as module %d: %s, MTU %u", port->name, open->count,
              address, link->address.mtu);
    open->ports[open->count] = *port;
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
    for (int i = 0; i < count; i++) {
        try_port(open, &ports[i], settings, findings);
    }
    free(ports);
}

void rdmud_ports_open(rdmud_open_ports_t *open, rdmud_name_t self, bool asked)
{
    static const char *const link_names[] = {"auto", "verbs", "udp"};
    rdmud_link_settings_t settings = settings_from_params(self);
    findings_t findings = {.asked = asked};
    open->count = 0;
    if (RDMUD_LINK_UDP != rdmud_params.link) {
        try_kind(open, RDMUD_PORT_VERBS, &settings, &findings);
    }
    if (0 != open->count || !asked) {
        return;
    }
    findings_t verbs_findings = findings;
    if (RDMUD_LINK_VERBS != rdmud_params.link) {
        try_kind(open, RDMUD_PORT_UDP, &settings, &findings);
    }
    if (0 == open->count) {
        RDMUD_FATAL("no-port", link_names[rdmud_params.link], settings.include, settings.exclude,
                    findings.lines);
    }
    if (findings.adapter_failed) {
        RDMUD_HELP("fell-back-to-udp", verbs_findings.lines);
    }
}

void rdmud_ports_open_again(rdmud_open_ports_t *open, const rdmud_open_ports_t *first,
                            rdmud_name_t self)
{
    rdmud_link_settings_t settings = settings_from_params(self);
    *open = *first;
    for (int i = 0; i < open->count; i++) {
        rdmud_port_t *port = &open->ports[i];
        open->links[i] = rdmud_link_open(port, &settings, port->why_not);
        if (NULL == open->links[i]) {
            RDMUD_FATAL("cannot-start", "an endpoint for each of its contexts", port->why_not);
        }
    }
}

void rdmud_ports_close(rdmud_open_ports_t *open)
{
    for (int i = 0; i < open->count; i++) {
        open->links[i]->ops->close(open->links[i]);
    }
    open->count = 0;
}
