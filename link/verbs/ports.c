#include "rdmud_config.h"

#include "link/verbs/ports.h"

#include "link/discovery/port_list.h"
#include "link/text.h"
#include "link/trouble.h"
#include "link/verbs/adapter.h"
#include "link/verbs/choice.h"
#include "link/verbs/iwarp.h"
#include "link/verbs/memlock.h"

#include <endian.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NOISY_MEMLOCK = 32768, /* at or below this, libibverbs prints a warning as it starts */
};

typedef struct survey {
    const rdmud_link_settings_t *settings;
    struct ifaddrs *addresses;
    rdmud_port_table_t *table;
} survey_t;

/* Width and speed are each reported as one bit. */
static uint32_t megabits_of(const struct ibv_port_attr *attributes)
{
    static const uint32_t lanes[8] = {1, 4, 8, 12, 2};
    static const uint32_t per_lane[32] = {2500,  5000,  10000,  10000, 14000,
                                          25000, 50000, 100000, 200000};
    uint32_t speed = attributes->active_speed;
#ifdef HAVE_STRUCT_IBV_PORT_ATTR_ACTIVE_SPEED_EX
    speed = 0 != attributes->active_speed_ex ? attributes->active_speed_ex : speed;
#endif
    if (0 == attributes->active_width || 0 == speed) {
        return 0;
    }
    return lanes[__builtin_ctz(attributes->active_width)] * per_lane[__builtin_ctz(speed)];
}

static uint8_t subnet_bits(const survey_t *survey, const uint8_t *host)
{
    for (const struct ifaddrs *entry = survey->addresses; NULL != entry; entry = entry->ifa_next) {
        uint8_t own[RDMUD_HOST_SIZE];
        if (rdmud_host_from_socket(own, entry->ifa_addr) && 0 == memcmp(own, host, sizeof(own))) {
            return rdmud_netmask_bits(entry->ifa_netmask);
        }
    }
    return 0;
}

/* Returns false for a hole in the table. */
static bool read_gid(const survey_t *survey, const struct ibv_gid_entry *entry,
                     const struct ibv_port_attr *attributes, rdmud_gid_t *gid)
{
    *gid = (rdmud_gid_t){.index = (int) entry->gid_index};
    memcpy(gid->host, entry->gid.raw, RDMUD_HOST_SIZE);
    if (IBV_LINK_LAYER_ETHERNET != attributes->link_layer) {
        bool by_gid = 0 == attributes->lid || 0 != (attributes->flags & IBV_QPF_GRH_REQUIRED);
        gid->fabric = RDMUD_FABRIC_INFINIBAND;
        gid->prefix_bits = by_gid ? RDMUD_INFINIBAND_BY_GID : RDMUD_INFINIBAND_PREFIX_BITS;
        return 0 != entry->gid.global.interface_id;
    }
    gid->fabric =
        IBV_GID_TYPE_ROCE_V2 == entry->gid_type ? RDMUD_FABRIC_ROCE_V2 : RDMUD_FABRIC_ROCE_V1;
    gid->prefix_bits = subnet_bits(survey, gid->host);
    if (NULL == if_indextoname(entry->ndev_ifindex, gid->interface)) {
        gid->interface[0] = '\0';
    }
    return !rdmud_host_is_zero(gid->host);
}

/* If the port is unusable and a table entry could not be read, report the failed read, because that
 * entry may be the one that was needed. */
static void blame_unread_table(rdmud_port_t *port, const char *table, int error)
{
    if (0 != error && !rdmud_port_is_usable(port)) {
        rdmud_text_set(port->why_not, "cannot read the %s table: %s", table, strerror(error));
    }
}

static void scan_gids(const survey_t *survey, struct ibv_context *context,
                      const struct ibv_port_attr *attributes, rdmud_port_t *port)
{
    rdmud_gid_t *gids = calloc((size_t) attributes->gid_tbl_len + 1, sizeof(*gids));
    if (NULL == gids) {
        survey->table->out_of_memory = true;
        return;
    }
    int count = 0;
    int failure = 0;
    for (int i = 0; i < attributes->gid_tbl_len; i++) {
        struct ibv_gid_entry entry = {0};
        int error = ibv_query_gid_ex(context, (uint32_t) port->number, (uint32_t) i, &entry, 0);
        if (0 == error && read_gid(survey, &entry, attributes, &gids[count])) {
            count++;
        }
        failure = 0 == error || ENODATA == error ? failure : error;
    }
    rdmud_choose_gid(port, gids, count, survey->settings);
    blame_unread_table(port, "GID", failure);
    free(gids);
}

/* Reading an entry can cost a firmware command, so this stops at the first ideal one. */
static void scan_pkeys(const survey_t *survey, struct ibv_context *context,
                       const struct ibv_port_attr *attributes, rdmud_port_t *port)
{
    uint16_t *pkeys = calloc((size_t) attributes->pkey_tbl_len + 1, sizeof(*pkeys));
    if (NULL == pkeys) {
        survey->table->out_of_memory = true;
        return;
    }
    int failure = 0;
    for (int i = 0; i < attributes->pkey_tbl_len; i++) {
        __be16 pkey = 0;
        errno = 0;
        if (0 == ibv_query_pkey(context, (uint8_t) port->number, i, &pkey)) {
            pkeys[i] = be16toh(pkey);
        } else {
            failure = rdmud_verb_error();
        }
        if (rdmud_pkey_is_ideal(pkeys[i], survey->settings->pkey)) {
            break;
        }
    }
    rdmud_choose_pkey(port, pkeys, attributes->pkey_tbl_len, survey->settings->pkey);
    blame_unread_table(port, "P_Key", failure);
    free(pkeys);
}

/* These faults would explain any problem found in the tables, so they overwrite `why_not`. */
static void check_port(const survey_t *survey, const struct ibv_device *device,
                       const struct ibv_port_attr *attributes, char *why_not)
{
    bool infiniband = IBV_LINK_LAYER_INFINIBAND == attributes->link_layer;
    if (IBV_TRANSPORT_USNIC == device->transport_type
        || IBV_TRANSPORT_USNIC_UDP == device->transport_type) {
        rdmud_text_set(why_not, "usNIC does not carry datagrams through verbs");
    } else if (IBV_PORT_ACTIVE != attributes->state && IBV_PORT_ACTIVE_DEFER != attributes->state) {
        rdmud_text_set(why_not, "the port's state is %s (%d), not active; check %s",
                       ibv_port_state_str(attributes->state), attributes->state,
                       infiniband && IBV_PORT_DOWN != attributes->state
                           ? "that a subnet manager is running"
                           : "the cable, the switch and that the interface is up");
    } else if (infiniband && survey->settings->source_path_bits >= 1 << attributes->lmc) {
        rdmud_text_set(
            why_not, "source path bits %d do not fit the port's LMC of %d; valid: 0 to %d",
            survey->settings->source_path_bits, attributes->lmc, (1 << attributes->lmc) - 1);
    }
}

/* Returns a port with only its name and selection filled in. Number 0 stands for a whole device. */
static rdmud_port_t named_port(const survey_t *survey, struct ibv_device *device, int number)
{
    rdmud_port_t port = {.kind = RDMUD_PORT_VERBS, .number = number};
    const char *name = ibv_get_device_name(device);
    char first_port[RDMUD_PORT_NAME_SIZE];
    snprintf(first_port, sizeof(first_port), "%s:%d", name, RDMUD_MAX(number, 1));
    snprintf(port.name, sizeof(port.name), "%s", 0 == number ? name : first_port);
    rdmud_port_identity_t identity = {.device = name, .port = first_port};
    port.selected = rdmud_port_lists_select(survey->settings, &identity);
    return port;
}

static void add_port(const survey_t *survey, struct ibv_context *context, int number)
{
    rdmud_port_t port = named_port(survey, context->device, number);
    struct ibv_port_attr attributes;
    int error = ibv_query_port(context, (uint8_t) number, &attributes);
    if (0 != error) {
        rdmud_text_set(port.why_not, "cannot query the port: %s", strerror(error));
    } else if (IBV_TRANSPORT_IWARP == context->device->transport_type) {
        rdmud_iwarp_locate(&port, context, survey->addresses, survey->settings);
        check_port(survey, context->device, &attributes, port.why_not);
    } else {
        int mtu = RDMUD_MIN_MTU << RDMUD_MAX(0, (int) attributes.active_mtu - IBV_MTU_256);
        port.megabits = megabits_of(&attributes);
        port.address.lid = IBV_LINK_LAYER_ETHERNET == attributes.link_layer ? 0 : attributes.lid;
        scan_pkeys(survey, context, &attributes, &port);
        scan_gids(survey, context, &attributes, &port);
        mtu -= (int) rdmud_address_sgid_size(&port.address);
        port.address.mtu = rdmud_port_limit_mtu(mtu, survey->settings);
        check_port(survey, context->device, &attributes, port.why_not);
    }
    rdmud_port_table_add(survey->table, &port);
}

static void add_device(const survey_t *survey, struct ibv_device *device)
{
    rdmud_port_t whole = named_port(survey, device, 0);
    struct ibv_device_attr limits;
    struct ibv_context *context = rdmud_verbs_open(device, &limits, whole.why_not);
    if (NULL == context) {
        rdmud_port_table_add(survey->table, &whole);
        return;
    }
    for (int number = 1; number <= limits.phys_port_cnt; number++) {
        add_port(survey, context, number);
    }
    ibv_close_device(context);
}

/* On a kernel that does not copy pinned pages at a fork, the parent's next write moves it to new
 * pages while the adapter keeps the old ones. That applies to a provider's queues too. On a kernel
 * that does copy them, protection would only take pages away from the child. */
static void protect_from_fork(void)
{
#if HAVE_DECL_IBV_IS_FORK_INITIALIZED
    if (IBV_FORK_DISABLED != ibv_is_fork_initialized()) {
        return;
    }
#endif
    (void) ibv_fork_init();
}

void rdmud_verbs_find(const rdmud_link_settings_t *settings, rdmud_port_table_t *table,
                      char *why_none)
{
    if (0 == access("/dev/infiniband", F_OK)) {
        (void) rdmud_memlock_allowance(); /* raises the soft limit before libibverbs looks at it */
    } else if (rdmud_memlock_limit() <= NOISY_MEMLOCK) {
        rdmud_text_set(why_none, "no RDMA device was found: /dev/infiniband is missing");
        return;
    }
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (NULL == devices) {
        if (ENOMEM == errno || EMFILE == errno || ENFILE == errno) { /* devices may well exist */
            rdmud_trouble(RDMUD_TROUBLE_DEVICE_LIST, errno);
        }
        rdmud_text_set(why_none, "no RDMA device was found: %s",
                       ENOSYS == errno ? "the kernel module ib_uverbs is not loaded"
                                       : strerror(errno));
        return;
    }
    if (0 != count) {
        protect_from_fork();
    }
    survey_t survey = {.settings = settings, .table = table};
    if (0 == count || 0 != getifaddrs(&survey.addresses)) {
        survey.addresses = NULL;
    }
    for (int i = 0; i < count; i++) {
        add_device(&survey, devices[i]);
    }
    if (NULL != survey.addresses) {
        freeifaddrs(survey.addresses);
    }
    ibv_free_device_list(devices);
    if (0 == table->count) {
        rdmud_text_set(why_none, "no RDMA device was found; if there is one, check its driver, the "
                                 "package ibverbs-providers and /dev/infiniband");
    }
}
