/* The bytes of a message, wherever they lie: in one piece, or behind a convertor. */
#ifndef MTL_RDMUD_DATA_H
#define MTL_RDMUD_DATA_H

#include "common_rdmud/ompi/accelerator.h"
#include "common_rdmud/ompi/compat.h"
#include "link/datagram.h"
#include "workarounds/mtl/bare_convertor.h"

#include "opal/datatype/opal_convertor.h"

#include <string.h>

typedef struct mtl_data {
    uint8_t *bytes;
    opal_convertor_t *convertor; /* NULL if the data is at `bytes`; else it must be read in order */
    size_t length;
} mtl_data_t;

static inline mtl_data_t mtl_data_at(const void *bytes, size_t length)
{
    return (mtl_data_t){.bytes = (uint8_t *) bytes, .length = length};
}

static inline mtl_data_t mtl_data_after(const mtl_data_t *contiguous, size_t offset)
{
    return mtl_data_at(contiguous->bytes + offset, contiguous->length - offset);
}

static RDMUD_IN_LINE mtl_data_t mtl_data_of(opal_convertor_t *convertor)
{
    mtl_data_t data = mtl_data_at(convertor->pBaseBuf, convertor->local_size);
    if (rdmud_convertor_is_bare(convertor) || 0 == data.length) {
        return data;
    }
    if (RDMUD_UNLIKELY(rdmud_convertor_must_pack(convertor))) {
        data.convertor = convertor;
    } else {
        data.bytes += convertor->pDesc->true_lb;
    }
    return data;
}

static inline bool mtl_data_is_on_device(const mtl_data_t *data)
{
    return NULL != data->convertor && rdmud_convertor_is_on_device(data->convertor);
}

/* Returns where the data begins if it lies on a GPU and has no gaps, and otherwise NULL. Such data
 * can be copied at any offset, without its convertor. The helper thread may ask only about data
 * that has no convertor. */
static inline uint8_t *mtl_data_device_bytes(const mtl_data_t *data)
{
    return mtl_data_is_on_device(data) ? rdmud_convertor_device_bytes(data->convertor) : NULL;
}

size_t mtl_data_pack(opal_convertor_t *convertor, void *place, size_t length);
void mtl_data_unpack(opal_convertor_t *convertor, const void *bytes, size_t length);

/* Copies out up to `length` bytes, and returns how many: a convertor stops short rather than cut an
 * element in two. */
static inline size_t mtl_data_read(const mtl_data_t *data, size_t offset, void *place,
                                   size_t length)
{
    if (RDMUD_UNLIKELY(NULL != data->convertor)) {
        length = mtl_data_pack(data->convertor, place, length);
    } else {
        rdmud_copy_bytes(place, data->bytes + offset, length);
    }
    return length;
}

/* Copies in as much of `length` bytes as fits. */
static inline void mtl_data_write(const mtl_data_t *data, size_t offset, const void *bytes,
                                  size_t length)
{
    length = RDMUD_MIN(length, data->length - offset);
    if (0 == length) {
        return;
    }
    if (RDMUD_UNLIKELY(NULL != data->convertor)) {
        mtl_data_unpack(data->convertor, bytes, length);
    } else {
        rdmud_copy_bytes(data->bytes + offset, bytes, length);
    }
}

void mtl_data_copy_packed(const mtl_data_t *to, const mtl_data_t *from);

/* Copies as much as fits. */
static inline void mtl_data_copy(const mtl_data_t *to, const mtl_data_t *from)
{
    if (RDMUD_LIKELY(NULL == from->convertor)) {
        mtl_data_write(to, 0, from->bytes, from->length);
    } else {
        mtl_data_copy_packed(to, from);
    }
}

#endif
