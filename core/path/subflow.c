#include "core/path/subflow.h"

#include "core/path/contact.h"
#include "core/path/failover.h"
#include "core/path/path.h"

/* A new subflow starts on the peer's path, and moves to its own once that has answered. */
static rdmud_peer_t *find_or_add(rdmud_engine_t *engine, rdmud_peer_t *main, int index)
{
    rdmud_peer_t *subflow = rdmud_peer_subflow(&engine->peers, main, index);
    if (NULL == subflow) {
        subflow = rdmud_peer_add_subflow(engine, main, index);
        if (NULL != subflow) {
            rdmud_path_follow(subflow, main->rail, &main->route);
        }
    }
    return subflow;
}

int rdmud_subflows_list(rdmud_engine_t *engine, rdmud_flow_t *own,
                        rdmud_flow_t *flows[RDMUD_MAX_PATHS], rdmud_time_t now)
{
    int count = 0;
    flows[count++] = own;
    for (int index = 1; index < own->peer->paths->subflow_count; index++) {
        rdmud_peer_t *subflow = find_or_add(engine, own->peer, index);
        if (NULL == subflow) {
            continue;
        }
        if (index != subflow->path) {
            rdmud_path_note_away(subflow);
            rdmud_failover_review(engine, subflow, now);
        } else if (NULL != rdmud_flow_of(engine, subflow, now)) {
            flows[count++] = subflow->flow;
        }
    }
    return count;
}

rdmud_flow_t *rdmud_subflows_choose(rdmud_engine_t *engine, rdmud_flow_t *own, rdmud_time_t now)
{
    rdmud_flow_t *flows[RDMUD_MAX_PATHS];
    rdmud_flow_t *lightest = own;
    for (int i = rdmud_subflows_list(engine, own, flows, now) - 1; i > 0; i--) {
        lightest = rdmud_flow_load(flows[i]) < rdmud_flow_load(lightest) ? flows[i] : lightest;
    }
    return lightest;
}
