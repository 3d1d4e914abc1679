#include "mtl_rdmud/mtl_rdmud_budget.h"

#include "common_rdmud/directory.h"
#include "mtl_rdmud/mtl_rdmud_path.h"

mtl_budget_t mtl_budget;

static void set_spent(bool is_spent)
{
    if (is_spent != mtl_budget.is_spent && rdmud_transport.has_shm) {
        rdmud_shm_set_notice(&rdmud_transport.shm, is_spent);
    }
    mtl_budget.is_spent = is_spent;
}

static void tell(mtl_peer_t *peer, mtl_kind_t kind)
{
    rdmud_name_t name = rdmud_name_of(OPAL_PROC_MY_NAME);
    peer->is_throttled = MTL_THROTTLE == kind;
    mtl_path_send(peer, &(mtl_message_t){.kind = kind, .head = {&name, sizeof(name)}}, NULL);
}

void mtl_budget_throttle(const rdmud_peer_t *sender)
{
    set_spent(true);
    mtl_peer_t *peer = NULL == sender ? NULL : mtl_peer_named(rdmud_peer_name(sender));
    if (NULL != peer && !peer->is_throttled) {
        peer->next_throttled = mtl_budget.throttled;
        mtl_budget.throttled = peer;
        tell(peer, MTL_THROTTLE);
    }
}

void mtl_budget_resume(void)
{
    set_spent(false);
    for (; NULL != mtl_budget.throttled;
         mtl_budget.throttled = mtl_budget.throttled->next_throttled) {
        tell(mtl_budget.throttled, MTL_RESUME);
    }
}

void mtl_budget_obey(mtl_kind_t kind, mtl_data_t message)
{
    rdmud_name_t receiver = 0;
    mtl_take_head(kind, &message, &receiver, sizeof(receiver));
    mtl_peer_named(receiver)->throttles_us = MTL_THROTTLE == kind;
}
