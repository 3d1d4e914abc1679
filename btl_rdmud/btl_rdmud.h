/* The BTL is a thin layer between Open MPI's descriptors and the engine's messages. There is one
 * module for each open port, but all use the same engine and reach every peer. A BTL endpoint is
 * simply a pointer to the engine's peer in the main context. */
#ifndef BTL_RDMUD_H
#define BTL_RDMUD_H

#include "common_rdmud/ompi/component_params.h"
#include "common_rdmud/runtime/progress.h"

typedef struct mca_btl_rdmud_params {
    MCA_BTL_RDMUD_PARAMS(RDMUD_PARAM_FIELD)
} mca_btl_rdmud_params_t;

extern mca_btl_rdmud_params_t mca_btl_rdmud_params;
extern mca_btl_base_module_t mca_btl_rdmud_modules[RDMUD_MAX_LINKS];
__attribute__((visibility("default"))) extern mca_btl_base_component_t mca_btl_rdmud_component;

/* Sets up the module of the open port with this index. */
mca_btl_base_module_t *mca_btl_rdmud_module_init(int index);

int mca_btl_rdmud_send(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                       mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag);
int mca_btl_rdmud_sendi(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        opal_convertor_t *convertor, void *header, size_t header_size,
                        size_t payload_size, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
                        mca_btl_base_descriptor_t **descriptor);

/* The runtime calls these when a message has arrived, and when a send has finished. */
void mca_btl_rdmud_on_message(rdmud_context_t *context, const rdmud_event_t *event);
void mca_btl_rdmud_on_sent(rdmud_send_t *send);

static inline bool mca_btl_rdmud_limits_lists(void)
{
    return mca_btl_rdmud_params.free_list_max > 0;
}

static inline rdmud_peer_t *mca_btl_rdmud_peer(struct mca_btl_base_endpoint_t *endpoint)
{
    return (rdmud_peer_t *) endpoint;
}

static inline struct mca_btl_base_endpoint_t *mca_btl_rdmud_endpoint(rdmud_peer_t *peer)
{
    return (struct mca_btl_base_endpoint_t *) peer;
}

#endif
