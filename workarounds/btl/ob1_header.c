#include "workarounds/btl/ob1_header.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/runtime/lock.h"

#include "opal/class/opal_bitmap.h"
#include "opal/class/opal_hash_table.h"

#include <string.h>

enum {
    INDEX_OFFSET = 2,      /* after the type and the flags */
    CID_INDEX_OFFSET = 24, /* after those, padding, and the 128 bits of the CID */
    INDICES = UINT16_MAX + 1,
    FIRST_SIZE = 64, /* of the table and of each bitmap */
};

static struct {
    /* Indices that are kept for any peer. The others need no lock, which contexts would share. */
    atomic_bool is_in_use[INDICES];
    rdmud_lock_t lock;
    opal_hash_table_t *bitmaps; /* of indices, by the peer's name */
} kept;

static uint16_t index_at(const uint8_t *header, size_t offset)
{
    uint16_t index = 0;
    memcpy(&index, header + offset, sizeof(index));
    return index;
}

uint16_t rdmud_ob1_index(const void *header)
{
    return index_at(header, INDEX_OFFSET);
}

void rdmud_ob1_note_cid(rdmud_name_t sender, const void *header, size_t length)
{
    if (length >= CID_INDEX_OFFSET + sizeof(uint16_t)) {
        rdmud_ob1_keep_on_main(sender, index_at(header, CID_INDEX_OFFSET));
    }
}

static opal_bitmap_t *bitmap_of(rdmud_name_t peer)
{
    void *bitmap = NULL;
    if (NULL != kept.bitmaps) {
        (void) opal_hash_table_get_value_uint64(kept.bitmaps, peer, &bitmap);
    }
    return bitmap;
}

static void need_memory(bool has_got_it)
{
    if (!has_got_it) {
        RDMUD_FATAL("btl-out-of-memory", (unsigned long) sizeof(opal_bitmap_t));
    }
}

void rdmud_ob1_keep_on_main(rdmud_name_t peer, uint16_t index)
{
    rdmud_lock(&kept.lock);
    if (NULL == kept.bitmaps) {
        kept.bitmaps = OBJ_NEW(opal_hash_table_t);
        need_memory(NULL != kept.bitmaps
                    && OPAL_SUCCESS == opal_hash_table_init(kept.bitmaps, FIRST_SIZE));
    }
    opal_bitmap_t *bitmap = bitmap_of(peer);
    if (NULL == bitmap) {
        bitmap = OBJ_NEW(opal_bitmap_t);
        need_memory(NULL != bitmap && OPAL_SUCCESS == opal_bitmap_init(bitmap, FIRST_SIZE)
                    && OPAL_SUCCESS
                           == opal_hash_table_set_value_uint64(kept.bitmaps, peer, bitmap));
    }
    need_memory(OPAL_SUCCESS == opal_bitmap_set_bit(bitmap, index));
    atomic_store(&kept.is_in_use[index], true);
    rdmud_unlock(&kept.lock);
}

bool rdmud_ob1_is_kept_on_main(rdmud_name_t peer, uint16_t index)
{
    if (!atomic_load(&kept.is_in_use[index])) {
        return false;
    }
    rdmud_lock(&kept.lock);
    opal_bitmap_t *bitmap = bitmap_of(peer);
    bool is_kept = NULL != bitmap && opal_bitmap_is_set_bit(bitmap, index);
    rdmud_unlock(&kept.lock);
    return is_kept;
}

void rdmud_ob1_forget_peer(rdmud_name_t peer)
{
    rdmud_lock(&kept.lock);
    opal_bitmap_t *bitmap = bitmap_of(peer);
    if (NULL != bitmap) {
        (void) opal_hash_table_remove_value_uint64(kept.bitmaps, peer);
        OBJ_RELEASE(bitmap);
    }
    rdmud_unlock(&kept.lock);
}

void rdmud_ob1_forget_all(void)
{
    if (NULL == kept.bitmaps) {
        return;
    }
    uint64_t peer = 0;
    opal_bitmap_t *bitmap = NULL;
    OPAL_HASH_TABLE_FOREACH(peer, uint64, bitmap, kept.bitmaps)
    {
        OBJ_RELEASE(bitmap);
    }
    OBJ_RELEASE(kept.bitmaps);
    memset(&kept, 0, sizeof(kept));
}
