/* Hands each call of port.h to the kind of link that it concerns. */
#include "rdmud_config.h"

#include "link/port.h"

#include "link/discovery/port_table.h"
#include "link/text.h"
#include "link/trouble.h"
#include "link/udp/udp.h"

#if RDMUD_HAVE_VERBS
#    include "link/verbs/iwarp.h"
#    include "link/verbs/memlock.h"
#    include "link/verbs/ports.h"
#    include "link/verbs/rc/port.h"
#    include "link/verbs/ud/setup.h"
#endif

#include <errno.h>
#include <stdlib.h>

typedef struct driver {
    void (*find)(const rdmud_link_settings_t *settings, rdmud_port_table_t *table, char *why_none);
    rdmud_link_t *(*open)(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                          char *why_not);
    bool (*start)(rdmud_link_t *link, char *why_not);
    void (*describe)(const rdmud_link_t *link, char *text);
} driver_t;

/* A kind of link that is not compiled in finds no usable port, so its other entries are never
 * called. */
static const driver_t drivers[RDMUD_PORT_IWARP + 1] = {
#if RDMUD_HAVE_VERBS
    [RDMUD_PORT_VERBS] = {rdmud_verbs_find, rdmud_ud_open, rdmud_ud_start, rdmud_ud_describe},
#endif
#if RDMUD_HAVE_RDMACM
    [RDMUD_PORT_IWARP] = {rdmud_verbs_find, rdmud_iwarp_open, rdmud_udp_start,
                          rdmud_iwarp_describe},
#endif
    [RDMUD_PORT_UDP] = {rdmud_udp_find, rdmud_udp_open, rdmud_udp_start, rdmud_udp_describe},
};

static const driver_t *driver_of(const rdmud_link_t *link)
{
    if (RDMUD_FABRIC_UDP != link->address.fabric) {
        return &drivers[RDMUD_PORT_VERBS];
    }
    return &drivers[NULL == link->rc ? RDMUD_PORT_UDP : RDMUD_PORT_IWARP];
}

int rdmud_ports_find(rdmud_port_kind_t kind, const rdmud_link_settings_t *settings,
                     rdmud_port_t **ports, char why_none[RDMUD_TEXT_SIZE])
{
    rdmud_port_table_t table = {0};
    *ports = NULL;
    why_none[0] = '\0';
    if (NULL == drivers[kind].find) {
        rdmud_text_set(why_none, "rdmud was built without verbs; install libibverbs-dev or "
                                 "rdma-core-devel and build it again");
        return 0;
    }
    drivers[kind].find(settings, &table, why_none);
    if (table.out_of_memory) {
        rdmud_trouble(RDMUD_TROUBLE_MEMORY, ENOMEM);
        free(table.ports);
        rdmud_text_set(why_none, "out of memory");
        return 0;
    }
    rdmud_port_table_sort(&table);
    *ports = table.ports;
    return table.count;
}

rdmud_link_t *rdmud_link_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                              char why_not[RDMUD_TEXT_SIZE])
{
    if (!rdmud_port_is_usable(port)) {
        rdmud_text_set(why_not, "%s", port->why_not);
        return NULL;
    }
    why_not[0] = '\0';
    return drivers[port->kind].open(port, settings, why_not);
}

bool rdmud_link_start(rdmud_link_t *link, char why_not[RDMUD_TEXT_SIZE])
{
    why_not[0] = '\0';
    return driver_of(link)->start(link, why_not);
}

size_t rdmud_pin_allowance(void)
{
#if RDMUD_HAVE_VERBS
    return rdmud_memlock_allowance();
#else
    return 0;
#endif
}

void rdmud_link_describe(const rdmud_link_t *link, char text[RDMUD_TEXT_SIZE])
{
    driver_of(link)->describe(link, text);
#if RDMUD_HAVE_VERBS
    if (NULL != link->rc) {
        rdmud_rc_describe(link, text);
    }
#endif
}
