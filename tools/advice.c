#include "tools/advice.h"

#include "tools/program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TIPS_PER_HOST = 3, /* and at most one for each port */
    BEST_ROCE_MTU = 4096,
    ETHERNET_MTU = 1500,
    AMPLE_MEMLOCK = 1 << 30, /* what the registration cache holds by default */
};

typedef enum weight {
    TUNING,
    FAULT,
} weight_t;

__attribute__((format(printf, 4, 5))) static void add(rdmud_advice_t *advice, weight_t weight,
                                                      const char *topic, const char *format, ...)
{
    rdmud_tip_t *tip = &advice->tips[advice->count++];
    tip->topic = topic;
    tip->is_fault = FAULT == weight;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(tip->text, sizeof(tip->text), format, arguments);
    va_end(arguments);
}

static void explain_no_port(const rdmud_survey_t *survey, rdmud_advice_t *advice)
{
    for (int i = 0; i < survey->count; i++) {
        if (RDMUD_EXCLUDED != survey->findings[i].standing) {
            return;
        }
    }
    if (RDMUD_LINK_VERBS == survey->params->link && !survey->has_adapter) {
        add(advice, FAULT, "no-port", "link is verbs, but %s", survey->why_no_verbs);
    } else {
        add(advice, FAULT, "no-port",
            "link, if_include and if_exclude leave out every port; compare them with the names "
            "and addresses that rdmud-info lists");
    }
}

/* Most hosts have idle interfaces, and many adapters a port without a cable. Such a port is wrong
 * only if the user named it, or if a job would have nothing as good. */
static void name_broken_ports(const rdmud_survey_t *survey, rdmud_advice_t *advice)
{
    bool all_count = 0 == survey->chosen_count || '\0' != survey->params->if_include[0];
    for (int i = 0; i < survey->count; i++) {
        const rdmud_finding_t *finding = &survey->findings[i];
        bool is_adapter = RDMUD_PORT_UDP != finding->port.kind;
        if (RDMUD_UNUSABLE == finding->standing && (is_adapter || all_count)) {
            bool is_wrong = all_count || finding->has_failed || !survey->uses_adapter;
            add(advice, is_wrong ? FAULT : TUNING, "port", "%s: %s", finding->port.name,
                finding->port.why_not);
        }
    }
}

static void check_memlock(const rdmud_survey_t *survey, rdmud_advice_t *advice)
{
    if (survey->has_adapter && RDMUD_LINK_UDP != survey->params->link
        && SIZE_MAX != survey->memlock) {
        add(advice, survey->memlock < AMPLE_MEMLOCK ? FAULT : TUNING, "memlock",
            "only %zu KiB may be pinned, so queues may shrink and large messages be copied; set "
            "memlock to unlimited in limits.conf, and LimitMEMLOCK=infinity in the systemd unit "
            "of slurmd or sshd",
            survey->memlock >> 10);
    }
}

/* Linux reports twice the size that it granted. */
static bool was_capped(const rdmud_finding_t *finding, const char *key, long asked)
{
    const char *word = strstr(finding->probed, key);
    return NULL != word && strtol(word + strlen(key), NULL, 10) / 2 < RDMUD_MIN(asked, INT_MAX / 2);
}

static void check_socket_buffers(const rdmud_survey_t *survey, rdmud_advice_t *advice)
{
    int asked = survey->params->udp_buffer;
    bool receive = false;
    bool send = false;
    for (int i = 0; i < survey->count; i++) {
        if (RDMUD_CHOSEN == survey->findings[i].standing) {
            receive |= was_capped(&survey->findings[i], "receive_buffer=", asked);
            send |= was_capped(&survey->findings[i], "send_buffer=", asked);
        }
    }
    if (receive || send) {
        add(advice, TUNING, "socket-buffer",
            "the kernel caps socket buffers below udp_buffer, which limits bandwidth; run: "
            "sysctl -w net.core.rmem_max=%d net.core.wmem_max=%d",
            asked, asked);
    }
}

static void check_mtu(const rdmud_port_t *port, rdmud_advice_t *advice)
{
    int fabric = port->address.fabric;
    bool is_small = port->address.mtu < (RDMUD_FABRIC_UDP == fabric ? ETHERNET_MTU : BEST_ROCE_MTU);
    if (is_small && RDMUD_FABRIC_INFINIBAND != fabric) {
        add(advice, TUNING, "mtu",
            "%s: packets hold %u bytes; if every host and switch allows jumbo frames, run: "
            "ip link set %s mtu 9000",
            port->name, port->address.mtu, port->interface);
    }
}

/* An interface with two addresses is two ports. */
static bool is_first_chosen_on_its_interface(const rdmud_survey_t *survey, int index)
{
    const rdmud_finding_t *findings = survey->findings;
    int first = 0;
    while (first < index
           && (RDMUD_CHOSEN != findings[first].standing
               || 0 != strcmp(findings[first].port.interface, findings[index].port.interface))) {
        first++;
    }
    return first == index && RDMUD_CHOSEN == findings[index].standing;
}

rdmud_advice_t rdmud_advise(const rdmud_survey_t *survey)
{
    rdmud_advice_t advice = {rdmud_allocate(TIPS_PER_HOST + survey->count, sizeof(rdmud_tip_t)), 0};
    explain_no_port(survey, &advice);
    name_broken_ports(survey, &advice);
    check_memlock(survey, &advice);
    check_socket_buffers(survey, &advice);
    for (int i = 0; RDMUD_AUTO == survey->params->mtu && i < survey->count; i++) {
        if (is_first_chosen_on_its_interface(survey, i)) {
            check_mtu(&survey->findings[i].port, &advice);
        }
    }
    return advice;
}
