#include "link/verbs/device.h"

#include "link/address.h"
#include "link/text.h"

#include <string.h>
#include <sys/mman.h>

enum {
    HOP_LIMIT = 255
};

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
        .address = port->address,
        .must_look = true, /* the tables were read before anyone listened for events */
    };
    memcpy(device->interface, port->interface, sizeof(device->interface));
    if (port->gid_index > UINT8_MAX) {
        rdmud_text_set(why_not, "verbs cannot send from GID index %d; choose one below 256",
                       port->gid_index);
        return false;
    }
    device->adapter = rdmud_adapter_take(port->name, why_not);
    if (NULL == device->adapter) {
        return false;
    }
    device->context = device->adapter->context;
    device->pd = device->adapter->pd;
    device->limits = &device->adapter->limits;
    return true;
}

void rdmud_device_close(rdmud_device_t *device)
{
    if (NULL != device->adapter) {
        rdmud_adapter_drop(device->adapter);
    }
}

struct ibv_mr *rdmud_device_pin_buffers(const rdmud_device_t *device, size_t bytes, unsigned rights)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (MAP_FAILED == memory) {
        return NULL;
    }
    /* After a fork, older kernels would give us copies of the pages while the device kept the
     * originals. */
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
