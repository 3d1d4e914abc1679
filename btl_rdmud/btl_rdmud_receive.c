/* Fragments coming in. Each goes up in one segment, although a descriptor may have several. ob1
 * takes the length of an eager message from its first segment alone, so with more it would cut a
 * message short for a small receive without reporting MPI_ERR_TRUNCATE. */
#include "btl_rdmud/btl_rdmud.h"

#include "common_rdmud/diagnostics/messages.h"
#include "workarounds/btl/ob1_header.h"

void mca_btl_rdmud_on_message(rdmud_context_t *context, const rdmud_event_t *event)
{
    (void) context;
    if (RDMUD_UNLIKELY(event->tag >= MCA_BTL_TAG_MAX
                       || NULL == mca_btl_base_active_message_trigger[event->tag].cbfunc)) {
        RDMUD_FATAL("unknown-tag", event->tag, (uint32_t) rdmud_peer_name(event->peer));
    }
    if (RDMUD_UNLIKELY(rdmud_ob1_has_cid(event->tag) && 1 != rdmud_transport.context_count)) {
        rdmud_ob1_note_cid(rdmud_peer_name(event->peer), event->data, event->length);
    }
    mca_btl_base_segment_t segment = {.seg_addr.pval = (void *) event->data,
                                      .seg_len = event->length};
    rdmud_btl_upcall(&mca_btl_base_active_message_trigger[event->tag], &mca_btl_rdmud_modules[0],
                     mca_btl_rdmud_endpoint(event->peer), (mca_btl_base_tag_t) event->tag,
                     &segment);
}
