#include "rdmud_build.h"

#include "tools/survey.h"

#include "common_rdmud/runtime/ports.h"
#include "link/address.h"
#include "link/discovery/locality.h"
#include "link/discovery/port_table.h"
#include "link/text.h"
#include "link/verbs/memlock.h"
#include "tools/program.h"

#include <stdio.h>
#include <stdlib.h>

static const rdmud_name_t any_job = (rdmud_name_t) 1 << 32; /* the same Q_Key on every host */

static void pass_over(rdmud_finding_t *finding, rdmud_standing_t standing, const char *reason)
{
    finding->standing = standing;
    snprintf(finding->port.why_not, sizeof(finding->port.why_not), "%s", reason);
    if (NULL != finding->link) {
        finding->link->ops->close(finding->link);
        finding->link = NULL;
    }
}

static void choose(rdmud_survey_t *survey, rdmud_finding_t *finding)
{
    finding->standing = RDMUD_CHOSEN;
    survey->chosen_count++;
    survey->uses_adapter |= RDMUD_PORT_UDP != finding->port.kind;
    survey->standby_room = 0;
    if (RDMUD_PORT_VERBS == finding->port.kind) {
        survey->standby_room =
            RDMUD_MIN(RDMUD_STANDBY_PORTS, RDMUD_MAX_LINKS - survey->chosen_count);
    }
}

static void try_out(rdmud_survey_t *survey, rdmud_finding_t *finding)
{
    bool is_udp = RDMUD_PORT_UDP == finding->port.kind;
    char why_not[RDMUD_TEXT_SIZE];
    finding->link = rdmud_link_open(&finding->port, &survey->settings, why_not);
    if (NULL == finding->link) {
        finding->has_failed = rdmud_port_is_usable(&finding->port);
        pass_over(finding, RDMUD_UNUSABLE, why_not);
    } else if (is_udp && survey->standby_room > 0) {
        finding->standing = RDMUD_STANDBY;
        rdmud_text_set(finding->port.why_not,
                       "a job that names rdmud keeps it for peers that verbs does not reach");
        survey->standby_room--;
    } else if (is_udp && survey->uses_adapter) {
        pass_over(finding, RDMUD_SPARE, "a verbs port works, and no further standby is needed");
    } else if (survey->chosen_count == survey->params->max_modules) {
        pass_over(finding, RDMUD_SPARE, "max_modules better ports are chosen");
    } else {
        choose(survey, finding);
    }
}

/* Only once all are open, since they share the memory that may be pinned. */
static void start(rdmud_survey_t *survey, rdmud_finding_t *finding)
{
    char why_not[RDMUD_TEXT_SIZE];
    if (!rdmud_link_start_nearby(finding->link, &finding->port, why_not)) {
        finding->has_failed = true;
        pass_over(finding, RDMUD_UNUSABLE, why_not);
        survey->chosen_count = 0; /* that ends a job */
        return;
    }
    rdmud_link_describe(finding->link, finding->probed);
    int node = rdmud_locality_node(&finding->port);
    if (node >= 0) {
        rdmud_text_append(finding->probed, " numa_node=%d", node);
    }
}

static void judge(rdmud_survey_t *survey, rdmud_finding_t *finding)
{
    bool is_udp = RDMUD_PORT_UDP == finding->port.kind;
    if (survey->params->link == (is_udp ? RDMUD_LINK_VERBS : RDMUD_LINK_UDP)) {
        pass_over(finding, RDMUD_EXCLUDED,
                  is_udp ? "left out by link=verbs" : "left out by link=udp");
    } else if (!finding->port.selected) {
        pass_over(finding, RDMUD_EXCLUDED, "left out by if_include or if_exclude");
    } else if (is_udp && survey->chosen_count > 0 && '\0' != finding->port.why_not[0]
               && rdmud_host_is_loopback(finding->port.address.host)) {
        finding->standing = RDMUD_SPARE;
    } else {
        try_out(survey, finding);
    }
}

void rdmud_survey_take(rdmud_survey_t *survey, const rdmud_params_t *params)
{
    *survey = (rdmud_survey_t){
        .params = params, .settings = rdmud_params_for_links(any_job), .memlock = SIZE_MAX};
#if RDMUD_HAVE_VERBS
    survey->memlock = rdmud_memlock_allowance();
#endif
    rdmud_port_t *verbs = NULL;
    rdmud_port_t *udp = NULL;
    int verbs_count =
        rdmud_ports_find(RDMUD_PORT_VERBS, &survey->settings, &verbs, survey->why_no_verbs);
    int udp_count = rdmud_ports_find(RDMUD_PORT_UDP, &survey->settings, &udp, survey->why_no_udp);
    rdmud_locality_sort(verbs, verbs_count);
    rdmud_locality_sort(udp, udp_count);
    survey->has_adapter = 0 != verbs_count;
    survey->count = verbs_count + udp_count;
    survey->findings = rdmud_allocate(survey->count, sizeof(*survey->findings));
    for (int i = 0; i < survey->count; i++) {
        survey->findings[i].port = i < verbs_count ? verbs[i] : udp[i - verbs_count];
        judge(survey, &survey->findings[i]);
    }
    for (int i = 0; i < survey->count; i++) {
        if (NULL != survey->findings[i].link) {
            start(survey, &survey->findings[i]);
        }
    }
    free(verbs);
    free(udp);
}

void rdmud_survey_close(rdmud_survey_t *survey)
{
    for (int i = 0; i < survey->count; i++) {
        rdmud_link_t *link = survey->findings[i].link;
        if (NULL != link) {
            link->ops->close(link);
        }
    }
    free(survey->findings);
    rdmud_locality_forget();
}

const char *rdmud_standing_name(rdmud_standing_t standing)
{
    static const char *const names[] = {[RDMUD_CHOSEN] = "chosen",
                                        [RDMUD_STANDBY] = "standby",
                                        [RDMUD_SPARE] = "spare",
                                        [RDMUD_EXCLUDED] = "excluded",
                                        [RDMUD_UNUSABLE] = "unusable"};
    return names[standing];
}

const char *rdmud_fabric_name(const rdmud_port_t *port)
{
    static const char *const names[] = {[0] = "verbs",
                                        [RDMUD_FABRIC_UDP] = "udp",
                                        [RDMUD_FABRIC_INFINIBAND] = "infiniband",
                                        [RDMUD_FABRIC_ROCE_V1] = "roce-v1",
                                        [RDMUD_FABRIC_ROCE_V2] = "roce-v2"};
    return RDMUD_PORT_IWARP == port->kind ? "iwarp" : names[port->address.fabric];
}

void rdmud_port_print_address(const rdmud_port_t *port, char text[RDMUD_TEXT_SIZE])
{
    const rdmud_address_t *address = &port->address;
    int prefix_bits =
        address->prefix_bits - (rdmud_host_is_ipv4(address->host) ? RDMUD_IPV4_OFFSET_BITS : 0);
    text[0] = '\0';
    if (0 != address->lid) {
        rdmud_text_set(text, "LID %u", address->lid);
    } else if (!rdmud_host_is_zero(address->host)) {
        rdmud_host_print(address->host, text);
        if (prefix_bits > 0 && RDMUD_FABRIC_INFINIBAND != address->fabric) {
            rdmud_text_append(text, "/%d", prefix_bits);
        }
    }
}
