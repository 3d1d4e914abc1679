#include "mtl_rdmud/mtl_rdmud_device.h"

#include "common_rdmud/runtime/bounce.h"

static void on_drained(rdmud_bounce_t *bounce)
{
    mtl_request_t *receive = bounce->owner;
    mtl_context_t *context = receive->context;
    rdmud_bounce_give_back(bounce);
    mtl_lock(context);
    mtl_request_release(receive);
    mtl_unlock(context);
}

/* Without a bounce buffer this waits for the copy, which slows the sender to the GPU's pace. */
void mtl_device_write(mtl_request_t *receive, mtl_data_t chunk)
{
    uint8_t *device = mtl_data_device_bytes(&receive->data) + receive->offset;
    size_t length = RDMUD_MIN(chunk.length, receive->data.length - receive->offset);
    rdmud_bounce_t *bounce = length <= RDMUD_BOUNCE_SIZE ? rdmud_bounce_take(NULL) : NULL;
    if (NULL == bounce) {
        rdmud_device_copy(&(rdmud_device_copy_t){chunk.bytes, device, length, true});
        return;
    }
    memcpy(bounce->bytes, chunk.bytes, length);
    receive->references++;
    rdmud_bounce_drain(bounce, device, length, on_drained, receive);
}
