/* A port on InfiniBand or RoCE is given a spoilt address, and then both endpoints send, with false
 * credits and immediates. That connection may be refused or may break. The port must keep the rules
 * of verbs, and its other connection must still carry every byte. */
#include "tests/fuzz/links.h"

#include "tests/link/model/parts.h"
#include "tests/link/verbs/rc/support.h"

enum {
    LONGEST = 2048, /* the model's MTU */
    ROUNDS = 8,
};
#define WITHIN_PAGE UINT64_C(0xfff)

static void become_roce(void)
{
    model.port.link_layer = IBV_LINK_LAYER_ETHERNET;
    model.port.lid = model.port.lmc = 0;
    model.gid = (union ibv_gid){.raw = {[10] = 0xff, 0xff, 10, 0, 0, 1}};
}

static rdmud_link_t *draw_port(fuzz_input_t *input)
{
    uint8_t bits = fuzz_byte(input);
    rdmud_link_settings_t settings = rc_settings(NULL);
    settings.use_srq = 0 != (bits & 1);
    settings.rc_mode = 0 != (bits & 6) ? RDMUD_RC_MODE_WRITE : RDMUD_RC_MODE_SEND;
    settings.mtu = LONGEST >> bits / 8 % 4;
    settings.rc_send_depth = settings.rc_receive_depth = settings.srq_depth = 1 + bits / 32;
    return start_link(RDMUD_PORT_VERBS, &settings);
}

/* All the ports lie in one process here, but a real peer can name only its own memory. So an
 * address is spoilt only within its page, and another key is made to name nothing. */
static void spoil_token(rdmud_rc_token_t *token, fuzz_input_t *input)
{
    rdmud_rc_ep_address_t ep_address, truth;
    memcpy(&truth, token, sizeof(truth));
    ep_address = truth;
    size_t start = fuzz_below(input, sizeof(ep_address));
    size_t size = 1 + fuzz_byte(input) % RDMUD_MIN(sizeof(ep_address) - start, (size_t) 4);
    if (0 == fuzz_below(input, 3)) {
        memset((char *) &ep_address + start, 0, size);
    }
    fuzz_spoil(input, (char *) &ep_address + start, size);
    fuzz_spoil(input, &ep_address, sizeof(ep_address));
    ep_address.mailbox = (truth.mailbox & ~WITHIN_PAGE) | (ep_address.mailbox & WITHIN_PAGE);
    /* The model would object to a liar who has the source of its own writes overwritten. */
    if (ep_address.mailbox - truth.mailbox - 1 < sizeof(rdmud_rc_mailbox_t)) {
        ep_address.mailbox += sizeof(rdmud_rc_mailbox_t);
    }
    ep_address.buffers = (truth.buffers & ~WITHIN_PAGE) | (ep_address.buffers & WITHIN_PAGE);
    ep_address.mailbox_key =
        ep_address.mailbox_key == truth.mailbox_key ? ep_address.mailbox_key : UINT32_MAX;
    ep_address.buffers_key =
        ep_address.buffers_key == truth.buffers_key ? ep_address.buffers_key : UINT32_MAX;
    memcpy(token, &ep_address, sizeof(ep_address));
}

static struct ibv_qp_attr *attributes_of(const ep_t *ep)
{
    return &((queue_pair_t *) inside(ep)->qp)->attributes;
}

/* Or the model would blame the deceived endpoint for their disagreement. */
static void act_out_lie(const ep_t *liar, const ep_t *deceived)
{
    const struct ibv_qp_attr *believed = attributes_of(deceived);
    FUZZ_CHECK(0 != believed->max_rd_atomic);
    attributes_of(liar)->path_mtu = believed->path_mtu;
    attributes_of(liar)->max_rd_atomic = believed->max_dest_rd_atomic;
    attributes_of(liar)->max_dest_rd_atomic = believed->max_rd_atomic;
}

static void send_and_poll(ep_t *ep, uint32_t length)
{
    rdmud_link_t *link = &ep->rc->link;
    if (0 != ep->ups && 0 == ep->breaks) {
        (void) offer(link, &ep->route, 0, equal_lengths(length), 3, 1);
    }
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
    int count = link->ops->poll(link, arrivals);
    for (int i = 0; i < count; i++) {
        FUZZ_CHECK(arrivals[i]->length <= ep->rc->max_message);
        link->ops->release(link, arrivals[i]);
    }
    take_events(ep->rc);
}

/* The two things that the other endpoint writes besides its datagrams. */
static void lie_further(const ep_t *deceived, fuzz_input_t *input)
{
    uint8_t bits = fuzz_byte(input);
    model.immediate_noise = 0 == bits % 8 ? htobe32((uint32_t) fuzz_scaled(input, 32)) : 0;
    if (bits >= 192) {
        inside(deceived)->mailbox->credits = fuzz_byte(input);
    }
}

static void meet_liar(rdmud_link_t *port, rdmud_link_t *liars_port, fuzz_input_t *input)
{
    ep_t own, liar;
    open_ep(port, &own);
    open_ep(liars_port, &liar);
    bool leads = 0 != fuzz_below(input, 2);
    spoil_token(&liar.token, input);
    FUZZ_CHECK(0 == connect_ep(&liar, &own, !leads));
    bool is_taken = 0 == connect_ep(&own, &liar, leads);
    if (is_taken) {
        act_out_lie(&liar, &own);
        FUZZ_CHECK(1 == offer(&own.rc->link, &own.route, 0, equal_lengths(1), 1, 1));
    }
    for (int round = 0; round < ROUNDS; round++) {
        send_and_poll(&own, 1 + fuzz_scaled(input, 11));
        lie_further(&own, input);
        send_and_poll(&liar, 1 + fuzz_scaled(input, 11));
    }
    model.immediate_noise = 0;
    FUZZ_CHECK(is_taken ? 1 == own.ups : 0 == own.ups + own.breaks);
    close_ep(&liar);
    close_ep(&own);
    own.ups = 0;
    for (int round = 0; round < ROUNDS; round++) {
        send_and_poll(&own, 0); /* what arrived before it was closed */
    }
}

static void check_carries(ep_t *from, ep_t *to)
{
    pair_t pair = one_way(from, to);
    const uint32_t *length = equal_lengths(RDMUD_MIN_MTU);
    for (int number = 0; number < ROUNDS; number++) {
        FUZZ_CHECK(1 == offer_one(&pair, number, *length));
        expect(pair.receiver, number, length, 1);
        poll_nothing(pair.sender);
        poll_nothing(pair.receiver);
    }
}

void fuzz_offer(fuzz_input_t *input)
{
    uint8_t bits = fuzz_byte(input);
    if (0 != (bits & 1)) {
        become_roce();
    }
    model.max_inline = 0 != (bits & 2) ? MOST_INLINE : 0;
    model.erases_completions = 0 != (bits & 4);
    pair_t ports;
    ports.sender = draw_port(input);
    ports.receiver = draw_port(input);
    rdmud_link_t *liars_port = draw_port(input);
    ep_t own, bystander;
    connect_eps(&ports, &own, &bystander);
    for (int liar = 0; liar < 4; liar++) {
        meet_liar(ports.sender, liars_port, input);
    }
    check_carries(&own, &bystander);
    check_carries(&bystander, &own);
    FUZZ_CHECK(0 == own.breaks + bystander.breaks);
    liars_port->ops->close(liars_port);
    close_pair(&ports);
}
