#include "mtl_rdmud/mtl_rdmud_data.h"

enum {
    STAGE_SIZE = 8192
};

void mtl_data_copy_packed(const mtl_data_t *to, const mtl_data_t *from)
{
    if (NULL == to->convertor && from->length <= to->length) {
        (void) mtl_data_read(from, 0, to->bytes, from->length);
        return;
    }
    uint8_t stage[STAGE_SIZE];
    for (size_t offset = 0; offset < RDMUD_MIN(from->length, to->length);) {
        size_t length =
            mtl_data_read(from, offset, stage, RDMUD_MIN(sizeof(stage), from->length - offset));
        mtl_data_write(to, offset, stage, length);
        offset += length;
    }
}

size_t mtl_data_pack(opal_convertor_t *convertor, void *place, size_t length)
{
    struct iovec piece = {.iov_base = place, .iov_len = length};
    uint32_t count = 1;
    (void) opal_convertor_pack(convertor, &piece, &count, &length);
    return length;
}

void mtl_data_unpack(opal_convertor_t *convertor, const void *bytes, size_t length)
{
    struct iovec piece = {.iov_base = (void *) bytes, .iov_len = length};
    uint32_t count = 1;
    (void) opal_convertor_unpack(convertor, &piece, &count, &length);
}
