/* What only EFA's own library can do. It is looked up at run time, so rdmud does not depend on it.
 */
#ifndef RDMUD_VERBS_EFA_H
#define RDMUD_VERBS_EFA_H

#include "link/verbs/adapter.h"

typedef struct rdmud_srd_abilities {
    bool is_present;
    uint32_t max_read; /* bytes; 0 if it has no RDMA read */
    uint32_t max_write;
} rdmud_srd_abilities_t;

/* Returns all zeros for another device, or if libefa is missing or was when rdmud was built.
 * So it does if the retries after "receiver not ready" cannot be limited, because a peer that is
 * stopped would then come to hold the whole send queue. */
rdmud_srd_abilities_t rdmud_efa_query(const rdmud_adapter_t *adapter);

/* Like ibv_create_qp_ex, for an SRD QP on a device that has them. */
struct ibv_qp *rdmud_efa_create_srd(struct ibv_context *context,
                                    struct ibv_qp_init_attr_ex *request);

#endif
