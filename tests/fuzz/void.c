#include "tests/fuzz/void.h"

#include "tests/fuzz/fuzz.h"

#include <errno.h>

rdmud_engine_t *fuzz_create_engine(void)
{
    return rdmud_engine_create(&(rdmud_engine_config_t){.window = 8,
                                                        .buffer_budget = 4096,
                                                        .min_timeout = 10 * RDMUD_MILLISECOND,
                                                        .max_timeout = 10 * RDMUD_MILLISECOND,
                                                        .segment_size = 8,
                                                        .rc_threshold = 1,
                                                        .rc_half_life = RDMUD_SECOND});
}

static int link_send(rdmud_link_t *link, const rdmud_route_t *route,
                     const rdmud_datagram_t *datagrams, int count)
{
    for (int i = 0; i < count; i++) {
        FUZZ_CHECK(datagrams[i].length <= RDMUD_MIN(link->address.mtu, route->opaque[0]));
    }
    return count;
}

static int link_route_to(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route)
{
    FUZZ_CHECK(link->address.fabric == address->fabric);
    *route = (rdmud_route_t){{address->mtu}};
    return 0 == address->port ? EHOSTUNREACH : 0;
}

static int link_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    (void) link;
    (void) arrivals;
    return 0;
}

rdmud_link_t fuzz_lossy_link(rdmud_address_t address)
{
    static const rdmud_link_ops_t ops = {
        .send = link_send, .poll = link_poll, .route_to = link_route_to};
    return (rdmud_link_t){
        .ops = &ops, .send_room = 8, .batch = 8, .receive_room = 8, .address = address};
}
