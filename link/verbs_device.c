#include "link/verbs_device.h"

#include "link/address.h"
#include "link/text.h"

#include <string.h>
#include <sys/mman.h>

enum {
    HOP_LIMIT = 255
};

struct ibv_context *rdmud_context_open(struct ibv_device *device, struct ibv_device_attr *limits,
                                       char *why_not)
{
    errno = 0;
    struct ibv_context *context = ibv_open_device(device);
    if (NULL == context) {
        rdmud_text_set(why_not,
                       "cannot open the device (%s); check that /dev/infiniband/%s is there and "
                       "that this user may read and write it",
                       strerror(rdmud_verb_error()), device->dev_name);
        return NULL;
    }
    int error = ibv_query_device(context, limits);
    if (0 != error) {
        rdmud_text_set(why_not, "cannot query the device: %s", strerror(error));
        ibv_close_device(context);
        return NULL;
    }
    return context;
}

static void open_by_port_name(rdmud_device_t *device, const char *port_name, char *why_not)
{
    rdmud_text_set(why_not, "the device has disappeared");
    struct ibv_device **list = ibv_get_device_list(NULL);
    if (NULL == list) {
        return;
    }
    size_t length = strcspn(port_name, ":");
    for (int i = 0; NULL != list[i] && NULL == device->context; i++) {
        const char *name = ibv_get_device_name(list[i]);
        if (length == strlen(name) && 0 == memcmp(name, port_name, length)) {
            why_not[0] = '\0';
            device->context = rdmud_context_open(list[i], &device->limits, why_not);
        }
    }
    ibv_free_device_list(list);
}

bool rdmud_device_open(rdmud_device_t *device, const rdmud_port_t *port,
                       const rdmud_link_settings_t *settings, char *why_not)
{
    *device = (rdmud_device_t){
        .pkey_index = (uint16_t) port->pkey_index,
        .has_lids = 0 != port->address.lid,
        .path = {.port_num = (uint8_t) port->number,
                 .sl = (uint8_t) settings->service_level,
                 .src_path_bits = 0 == port->address.lid ? 0 : (uint8_t) settings->source_path_bits,
                 .is_global = rdmud_address_needs_gid(&port->address),
                 .grh = {.sgid_index = (uint8_t) port->gid_index,
                         .hop_limit = HOP_LIMIT,
                         .traffic_class = (uint8_t) settings->traffic_class}},
    };
    if (port->gid_index > UINT8_MAX) {
        rdmud_text_set(why_not, "verbs cannot send from GID index %d; choose one below 256",
                       port->gid_index);
        return false;
    }
    open_by_port_name(device, port->name, why_not);
    if (NULL == device->context) {
        return false;
    }
    errno = 0;
    device->pd = ibv_alloc_pd(device->context);
    if (NULL == device->pd) {
        rdmud_text_set(why_not, "cannot make a protection domain: %s",
                       strerror(rdmud_verb_error()));
        return false;
    }
    return true;
}

void rdmud_device_close(rdmud_device_t *device)
{
    if (NULL != device->pd) {
        ibv_dealloc_pd(device->pd);
    }
    if (NULL != device->context) {
        ibv_close_device(device->context);
    }
}

struct ibv_mr *rdmud_device_pin_buffers(const rdmud_device_t *device, size_t bytes, unsigned rights)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (MAP_FAILED == memory) {
        return NULL;
    }
    /* After a fork, older kernels would move us to copies and leave the device the originals. */
    madvise(memory, bytes, MADV_DONTFORK);
    errno = 0;
    struct ibv_mr *region = ibv_reg_mr(device->pd, memory, bytes, IBV_ACCESS_LOCAL_WRITE | rights);
    if (NULL == region) {
        int error = rdmud_verb_error();
        munmap(memory, bytes);
        errno = error;
    }
    return region;
}

void rdmud_device_free_buffers(struct ibv_mr *region)
{
    if (NULL == region) {
        return;
    }
    void *memory = region->addr;
    size_t bytes = region->length;
    ibv_dereg_mr(region);
    munmap(memory, bytes);
}
