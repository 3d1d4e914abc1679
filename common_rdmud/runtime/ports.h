/* Choosing which of this host's ports to open, and explaining when none will do. */
#ifndef RDMUD_PORTS_H
#define RDMUD_PORTS_H

#include "core/engine.h"
#include "link/port.h"

enum {
    RDMUD_STANDBY_PORTS = 4
};

typedef struct rdmud_open_ports {
    int count;
    /* The first so many ports are BTL modules. The others are UDP ports, on standby for peers that
     * verbs does not reach. */
    int module_count;
    rdmud_port_t ports[RDMUD_MAX_LINKS];
    rdmud_link_t *links[RDMUD_MAX_LINKS];
} rdmud_open_ports_t;

/* Opens the ports that the parameters allow. If the user `asked` for rdmud, UDP ports may be used
 * too, and finding no port ends a job of several ranks. Otherwise only verbs ports are tried, and
 * finding none is no error. */
void rdmud_ports_open(rdmud_open_ports_t *open, rdmud_name_t self, bool asked);

/* Opens further endpoints on the same ports, or ends the job. */
void rdmud_ports_open_again(rdmud_open_ports_t *open, const rdmud_open_ports_t *first,
                            rdmud_name_t self);

void rdmud_ports_close(rdmud_open_ports_t *open);

/* Returns the port of a link, which must be one of the open ones. */
const rdmud_port_t *rdmud_port_of(const rdmud_open_ports_t *open, const rdmud_link_t *link);

static inline bool rdmud_port_is_standby(const rdmud_open_ports_t *open, const rdmud_link_t *link)
{
    return rdmud_port_of(open, link) >= open->ports + open->module_count;
}

const char *rdmud_port_kind_name(rdmud_port_kind_t kind);

#endif
