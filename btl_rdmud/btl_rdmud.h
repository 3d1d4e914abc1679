/* The BTL: a thin layer between Open MPI's descriptors and the engine's messages.
 * There is one module for each open port, but each is a view of the same engine and reaches every
 * peer. An endpoint is the main context's own peer. */
#ifndef BTL_RDMUD_H
#define BTL_RDMUD_H

#include "common_rdmud/param.h"
#include "common_rdmud/progress.h"

enum {
    /* More than any of ob1's headers, and than the data that it sends along inline. */
    MCA_BTL_RDMUD_SMALL_SIZE = 512,
};

/* clang-format off */
#define MCA_BTL_RDMUD_PARAMS(X) \
    X(NUMBER, eager_limit, 4, "64k", (MCA_BTL_RDMUD_SMALL_SIZE, RDMUD_MAX_MESSAGE), \
      "Largest message, in bytes with its header, that is sent before its receive is posted") \
    X(NUMBER, rndv_eager_limit, 4, "32k", (0, RDMUD_MAX_MESSAGE), \
      "Bytes of a larger message that go along with its announcement; eager_limit caps it") \
    X(NUMBER, max_send_size, 4, "120k", (MCA_BTL_RDMUD_SMALL_SIZE, RDMUD_MAX_MESSAGE), \
      "Bytes in each fragment of the rest of such a message") \
    X(NUMBER, exclusivity, 7, "1000", (0, INT_MAX), \
      "For each peer, the BTL with the highest value carries the messages; tcp has 100 and " \
      "shared memory 65536") \
    X(NUMBER, latency, 5, "10", (0, INT_MAX), \
      "Rank by latency among BTLs of equal exclusivity; the lowest sends first fragments") \
    X(NUMBER_OR_AUTO, bandwidth, 5, "auto", (1, INT_MAX), \
      "Megabits per second, to share large messages with such BTLs. auto is the port's speed") \
    X(NUMBER, free_list_num, 6, "4", (0, 1 << 20), "Descriptors of each size to make at the start") \
    X(NUMBER, free_list_max, 6, "-1", (-1, INT_MAX), \
      "Most descriptors of each size, but for the smallest, which are never refused. " \
      "-1 or 0: no limit") \
    X(NUMBER, free_list_inc, 6, "4", (1, 1 << 20), "Descriptors to add when none is free")
/* clang-format on */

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

/* The engine's client. */
void mca_btl_rdmud_on_message(rdmud_context_t *context, const rdmud_event_t *event);
void mca_btl_rdmud_on_sent(rdmud_send_t *send);

static inline rdmud_peer_t *mca_btl_rdmud_peer(struct mca_btl_base_endpoint_t *endpoint)
{
    return (rdmud_peer_t *) endpoint;
}

static inline struct mca_btl_base_endpoint_t *mca_btl_rdmud_endpoint(rdmud_peer_t *peer)
{
    return (struct mca_btl_base_endpoint_t *) peer;
}

#endif
