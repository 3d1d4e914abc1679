/* Finding this host's ports, opening links on them, and pairing their addresses. */
#ifndef RDMUD_PORT_H
#define RDMUD_PORT_H

#include "link/link.h"

enum {
    RDMUD_PORT_NAME_SIZE = 80,
    RDMUD_TEXT_SIZE = 384,
    RDMUD_AUTO = -1, /* as the value of a setting: the link chooses */
};

typedef enum rdmud_port_kind {
    RDMUD_PORT_VERBS,
    RDMUD_PORT_UDP,
    RDMUD_PORT_IWARP, /* listed with the verbs ports; its datagrams are UDP */
} rdmud_port_kind_t;

/* How a datagram crosses a connection. iWARP always uses SEND. */
typedef enum rdmud_rc_mode {
    RDMUD_RC_MODE_AUTO,
    RDMUD_RC_MODE_SEND,
    RDMUD_RC_MODE_WRITE, /* RDMA write with immediate */
} rdmud_rc_mode_t;

/* What the user has asked for. Sizes that a device cannot give are reduced to fit. */
typedef struct rdmud_link_settings {
    const char *include; /* device, device:port, interface or CIDR entries; NULL or "": all */
    const char *exclude;
    rdmud_name_t self;
    int mtu;           /* upper bound on a datagram; 0: the port's own */
    int traffic_class; /* the GRH field or the IP TOS byte, or RDMUD_AUTO */
    bool uses_threads; /* run blocking calls on threads; if false, nothing returns EINPROGRESS */

    int send_depth;
    int receive_depth;
    int repost_watermark; /* free receive buffers are reposted once there are this many */
    int cq_size;          /* 0: as many as the queues need */
    int inline_size;      /* RDMUD_AUTO: probe */
    int qkey;             /* RDMUD_AUTO: derived from the job */
    int start_psn;
    int pkey; /* matched by its low 15 bits, or RDMUD_AUTO; full membership is preferred */
    int service_level;
    int source_path_bits;
    int gid_index;        /* RDMUD_AUTO: the most routable */
    int relaxed_ordering; /* 0, 1 or RDMUD_AUTO */

    int rc_max; /* connections that one port can hold; 0: the link gets no `rc` */
    int rc_send_depth;
    int rc_receive_depth; /* per connection, without an SRQ */
    bool use_srq;
    int srq_depth;
    rdmud_rc_mode_t rc_mode;
    bool use_odp;
    bool use_srd;

    int udp_port_min; /* both 0: any free port */
    int udp_port_max;
    int udp_buffer;   /* bytes asked for, each way */
    bool udp_offload; /* use GSO and GRO where they work */
} rdmud_link_settings_t;

/* One verbs port, or one address of a network interface. */
typedef struct rdmud_port {
    rdmud_port_kind_t kind;
    char name[RDMUD_PORT_NAME_SIZE];      /* "mlx5_0:1" or "eth0" */
    char interface[RDMUD_PORT_NAME_SIZE]; /* the network interface behind it, or "" */
    char why_not[RDMUD_TEXT_SIZE];        /* why it cannot be used; "" if it can */
    bool selected;                        /* it passes the include and exclude lists */
    int number;                           /* verbs: the port on its device; UDP: interface index */
    int gid_index;
    int pkey_index;
    int link_index;    /* the opener's number for its link, below 256, which SRD tells to peers */
    uint32_t megabits; /* per second; 0 if unknown */
    rdmud_address_t address; /* without `port` and `qkey`, which opening a link supplies */
} rdmud_port_t;

/* Lists every port of one kind, usable or not, best first, in an array that the caller frees.
 * Returns their number. When that is 0, `why_none` says why. Prints nothing. */
int rdmud_ports_find(rdmud_port_kind_t kind, const rdmud_link_settings_t *settings,
                     rdmud_port_t **ports, char why_none[RDMUD_TEXT_SIZE]);

/* Checks the syntax of an include or exclude list. On failure `bad_entry` holds the culprit. */
bool rdmud_port_list_valid(const char *list, char bad_entry[RDMUD_TEXT_SIZE]);

/* Creates the link's QP or socket, so that its `address` is final, but allocates no buffer. On
 * failure returns NULL, with the cause and its cure in `why_not`. */
rdmud_link_t *rdmud_link_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                              char why_not[RDMUD_TEXT_SIZE]);

/* Allocates and posts the buffers; until then only `close` may be called.
 * On failure returns false, with the cause and its cure in `why_not`. */
bool rdmud_link_start(rdmud_link_t *link, char why_not[RDMUD_TEXT_SIZE]);

/* Describes what was probed and granted, as "key=value" words for the verbose log. */
void rdmud_link_describe(const rdmud_link_t *link, char text[RDMUD_TEXT_SIZE]);

/* How good a path from `local` to `remote` looks: 0 if there can be none, and higher is better.
 * Swapping the two addresses gives the same answer. */
int rdmud_address_affinity(const rdmud_address_t *local, const rdmud_address_t *remote,
                           bool same_host);

/* For people: "10.0.0.1 UDP port 40312", "GID ::ffff:10.0.0.1 QP 17", "LID 3 QP 17 P_Key
 * 0x8001". The default P_Key is left out. */
void rdmud_address_print(const rdmud_address_t *address, char text[RDMUD_TEXT_SIZE]);

/* How many bytes this process may pin in all; SIZE_MAX if there is no limit. */
size_t rdmud_pin_allowance(void);

#endif
