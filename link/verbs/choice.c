#include "link/verbs/choice.h"

#include "link/discovery/port_list.h"
#include "link/text.h"

#include <stdio.h>
#include <string.h>

typedef struct gid_table {
    const rdmud_gid_t *gids;
    int count;
    const char *device;
    const char *port;
    const rdmud_link_settings_t *settings;
} gid_table_t;

/* `gid` is NULL to ask about the port alone. */
static bool passes_lists(const gid_table_t *table, const rdmud_gid_t *gid)
{
    rdmud_port_identity_t identity = {.device = table->device, .port = table->port};
    if (NULL != gid && RDMUD_FABRIC_INFINIBAND != gid->fabric) {
        identity.interface = gid->interface;
        identity.host = gid->host;
    }
    return rdmud_port_lists_select(table->settings, &identity);
}

/* Every RoCE port has a link-local GID. It must not bring back an interface that the user has
 * excluded by its subnet. */
static bool is_selected(const gid_table_t *table, const rdmud_gid_t *gid)
{
    rdmud_port_identity_t by_address = {.host = gid->host};
    if (rdmud_host_is_link_local(gid->host)
        && !rdmud_port_list_names(table->settings->include, &by_address)) {
        for (int i = 0; i < table->count; i++) {
            const rdmud_gid_t *other = &table->gids[i];
            if (0 == strcmp(other->interface, gid->interface) && !passes_lists(table, other)) {
                return false;
            }
        }
    }
    return passes_lists(table, gid);
}

/* Scores a GID; higher is better. In order of weight: it passes the lists, it is RoCE v2, it is
 * routable, it belongs to our network namespace, and it is IPv4. */
static int merit(const gid_table_t *table, const rdmud_gid_t *gid)
{
    if (RDMUD_FABRIC_INFINIBAND == gid->fabric) {
        return 0;
    }
    return 16 * is_selected(table, gid) + 8 * (RDMUD_FABRIC_ROCE_V2 == gid->fabric)
           + 4 * !rdmud_host_is_link_local(gid->host) + 2 * (0 != gid->prefix_bits)
           + rdmud_host_is_ipv4(gid->host);
}

static const rdmud_gid_t *best_gid(const gid_table_t *table)
{
    const rdmud_gid_t *best = NULL;
    for (int i = 0; i < table->count; i++) {
        if (NULL == best || merit(table, &table->gids[i]) > merit(table, best)) {
            best = &table->gids[i];
        }
    }
    return best;
}

static const rdmud_gid_t *gid_at(const gid_table_t *table, int index)
{
    for (int i = 0; i < table->count; i++) {
        if (index == table->gids[i].index) {
            return &table->gids[i];
        }
    }
    return NULL;
}

/* True for a link-local GID on a port that also has a routable one. A GID index that was right on
 * another host often selects such an entry, and then traffic stops at the first router. */
static bool is_needlessly_local(const gid_table_t *table, const rdmud_gid_t *gid)
{
    rdmud_port_identity_t by_address = {.host = gid->host};
    if (RDMUD_FABRIC_INFINIBAND == gid->fabric || !rdmud_host_is_link_local(gid->host)
        || rdmud_port_list_names(table->settings->include, &by_address)) {
        return false;
    }
    for (int i = 0; i < table->count; i++) {
        if (gid->fabric == table->gids[i].fabric
            && !rdmud_host_is_link_local(table->gids[i].host)) {
            return true;
        }
    }
    return false;
}

static void list_gids(const gid_table_t *table, const char *fault, char *why_not)
{
    const char *separator = "";
    rdmud_text_set(why_not, "GID index %d %s; valid:", table->settings->gid_index, fault);
    for (int i = 0; i < table->count; i++) {
        const rdmud_gid_t *gid = &table->gids[i];
        if (is_needlessly_local(table, gid)) {
            continue;
        }
        char host[RDMUD_HOST_TEXT_SIZE];
        const char *version = RDMUD_FABRIC_ROCE_V2 == gid->fabric   ? "v2 "
                              : RDMUD_FABRIC_ROCE_V1 == gid->fabric ? "v1 "
                                                                    : "";
        rdmud_text_append(why_not, "%s %d (%s%s)", separator, gid->index, version,
                          rdmud_host_print(gid->host, host));
        separator = ",";
    }
}

void rdmud_choose_gid(rdmud_port_t *port, const rdmud_gid_t *gids, int count,
                      const rdmud_link_settings_t *settings)
{
    char device[RDMUD_PORT_NAME_SIZE];
    snprintf(device, sizeof(device), "%.*s", (int) strcspn(port->name, ":"), port->name);
    gid_table_t table = {gids, count, device, port->name, settings};

    const rdmud_gid_t *gid = best_gid(&table);
    if (NULL == gid) {
        port->selected = passes_lists(&table, NULL);
        rdmud_text_set(port->why_not, "the port has no GID; give its interface an IP address");
        return;
    }
    port->selected = is_selected(&table, gid);
    if (RDMUD_AUTO != settings->gid_index) {
        gid = gid_at(&table, settings->gid_index);
        if (NULL == gid || is_needlessly_local(&table, gid)) {
            list_gids(&table,
                      NULL == gid ? "is not in use"
                                  : "is link-local (to insist, put fe80::/10 in if_include)",
                      port->why_not);
            return;
        }
    }
    port->gid_index = gid->index;
    port->address.fabric = (uint8_t) gid->fabric;
    port->address.prefix_bits = gid->prefix_bits;
    memcpy(port->address.host, gid->host, RDMUD_HOST_SIZE);
    snprintf(port->interface, sizeof(port->interface), "%s", gid->interface);
}

static void list_pkeys(const uint16_t *pkeys, int count, int wanted, char *why_not)
{
    rdmud_text_set(why_not, "P_Key 0x%04x is not in the port's table; valid:", (unsigned) wanted);
    for (int i = 0; i < count; i++) {
        if (0 != (pkeys[i] & RDMUD_PKEY_PARTITION)) {
            rdmud_text_append(why_not, " 0x%04x", pkeys[i]);
        }
    }
}

static bool is_wanted(uint16_t pkey, int wanted)
{
    int partition = pkey & RDMUD_PKEY_PARTITION;
    return 0 != partition && (RDMUD_AUTO == wanted || partition == (wanted & RDMUD_PKEY_PARTITION));
}

bool rdmud_pkey_is_ideal(uint16_t pkey, int wanted)
{
    return is_wanted(pkey, wanted) && 0 != (pkey & RDMUD_PKEY_FULL_MEMBER);
}

/* Two limited members cannot talk to each other, so a full membership is preferred to an earlier
 * limited one. */
void rdmud_choose_pkey(rdmud_port_t *port, const uint16_t *pkeys, int count, int wanted)
{
    int best = -1;
    bool any_valid = false;
    for (int i = 0; i < count; i++) {
        any_valid |= is_wanted(pkeys[i], RDMUD_AUTO);
        if (is_wanted(pkeys[i], wanted)
            && (best < 0 || 0 != (pkeys[i] & ~pkeys[best] & RDMUD_PKEY_FULL_MEMBER))) {
            best = i;
        }
    }
    if (best >= 0) {
        port->pkey_index = best;
        port->address.pkey = pkeys[best];
    } else if (any_valid) {
        list_pkeys(pkeys, count, wanted, port->why_not);
    } else {
        rdmud_text_set(port->why_not, "the port is in no partition; check the subnet manager");
    }
}
