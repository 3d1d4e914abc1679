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
    int module_count; /* the others are UDP, on standby for peers that verbs does not reach */
    rdmud_port_t ports[RDMUD_MAX_LINKS];
    rdmud_link_t *links[RDMUD_MAX_LINKS];
} rdmud_open_ports_t;

/* Opens the ports that the parameters allow. If the user `asked` for rdmud, UDP
 * may serve, and having no port ends a job of several ranks. Otherwise this prints nothing. */
void rdmud_ports_open(rdmud_open_ports_t *open, rdmud_name_t self, bool asked);

/* Opens further endpoints on the same ports, or ends the job. */
void rdmud_ports_open_again(rdmud_open_ports_t *open, const rdmud_open_ports_t *first,
                            rdmud_name_t self);

void rdmud_ports_close(rdmud_open_ports_t *open);

/* For one of the open links. */
const rdmud_port_t *rdmud_port_of(const rdmud_open_ports_t *open, const rdmud_link_t *link);

static inline bool rdmud_port_is_standby(const rdmud_open_ports_t *open, const rdmud_link_t *link)
{
    return rdmud_port_of(open, link) >= open->ports + open->module_count;
}

const char *rdmud_port_kind_name(rdmud_port_kind_t kind);

#endif
