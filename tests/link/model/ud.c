/* The model's paths, address handles and datagrams. */
#include "tests/link/model/parts.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <unistd.h>

enum {
    GRH_SIZE = sizeof(struct ibv_grh),
    IPV4_SIZE = sizeof(struct in_addr),
    IPV4_SOURCE = GRH_SIZE - sizeof(struct iphdr) + offsetof(struct iphdr, saddr),
    FULL_MEMBER = 0x8000,
    GARBLED_SOURCE_BITS = 0x18ffff,
};

typedef struct handle {
    struct ibv_ah ah;
    struct ibv_ah_attr path;
} handle_t;

static bool needs_grh(void)
{
    return 0 == model.port.lid || 0 != (model.port.flags & IBV_QPF_GRH_REQUIRED);
}

static bool is_ipv4(void)
{
    return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *) &model.gid);
}

void model_check_path(const struct ibv_ah_attr *path)
{
    REQUIRE(missing_grh, path->is_global || !needs_grh());
    REQUIRE(attribute_range,
            IBV_LINK_LAYER_ETHERNET != model.port.link_layer || 0 != path->grh.hop_limit);
    REQUIRE(attribute_range, model_has_port(path->port_num) && path->sl < 16);
    REQUIRE(attribute_range, 0 == path->src_path_bits >> model.port.lmc);
}

static bool share_partition(const queue_pair_t *source, const queue_pair_t *target)
{
    uint16_t ours = model.pkeys[source->attributes.pkey_index];
    uint16_t theirs = model.pkeys[target->attributes.pkey_index];
    return 0 == ((ours ^ theirs) & ~FULL_MEMBER) && 0 != ((ours | theirs) & FULL_MEMBER);
}

bool model_reaches(const queue_pair_t *source, const struct ibv_ah_attr *path,
                   const queue_pair_t *target)
{
    if (NULL == target || source->ibqp.qp_type != target->ibqp.qp_type
        || target->ibqp.state < IBV_QPS_RTR || IBV_QPS_ERR == target->ibqp.state) {
        return false;
    }
    const union ibv_gid gid = model_gid_of(target->owner->host, target->attributes.port_num);
    bool gid_matches =
        model.gid_index == path->grh.sgid_index && 0 == memcmp(&path->grh.dgid, &gid, sizeof(gid));
    return IBV_PORT_ACTIVE == model.port.state && share_partition(source, target)
           && path->dlid >> model.port.lmc == model_lid_of(target->owner->host) >> model.port.lmc
           && (!needs_grh() || gid_matches);
}

const struct ibv_ah_attr *model_path_of(const struct ibv_ah *ah)
{
    return &((const handle_t *) ah)->path;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
    model_before(MODEL_CREATE_AH);
    if (model.ah_failures > 0) {
        model.ah_failures--;
        usleep(model.ah_failure_microseconds);
        return model_refuse(ETIMEDOUT);
    }
    EXCLUSIVE;
    model_check_path(path);
    if (path->is_global && model.gid_index != path->grh.sgid_index) {
        return model_refuse(EINVAL);
    }
    handle_t *handle = model_make(sizeof(*handle));
    model_depend(handle, pd);
    handle->ah = (struct ibv_ah){.context = pd->context, .pd = pd};
    handle->path = model.last_path = *path;
    model.ahs_made++;
    ++*model_handles_for(model_process, &path->grh.dgid);
    return &handle->ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    EXCLUSIVE;
    for (queue_pair_t *qp = model_process->qps; NULL != qp; qp = qp->next) {
        for (unsigned i = qp->sends_freed; IBV_QPT_UD == qp->ibqp.qp_type && i != qp->sends_posted;
             i++) {
            REQUIRE(handle_in_use, ah != model_send_at(qp, i)->request.wr.ud.ah);
        }
        for (unsigned i = 0; model_is_srd(qp) && i < qp->cap.max_send_wr; i++) {
            REQUIRE(handle_in_use,
                    PLACE_FREE == qp->sends[i].place || ah != qp->sends[i].request.wr.ud.ah);
        }
    }
    model.ahs_destroyed++;
    --*model_handles_for(model_process, &model_path_of(ah)->grh.dgid);
    return model_unmake(ah);
}

/* Over IPv4 the bytes end with an IP header. Without a GRH they are anything. */
static void write_header(uint8_t *header, const queue_pair_t *source, bool has_grh)
{
    const union ibv_gid gid = model_gid_of(source->owner->host, source->attributes.port_num);
    memset(header, 0xdd, GRH_SIZE);
    if (has_grh && is_ipv4()) {
        memcpy(header + IPV4_SOURCE, gid.raw + sizeof(gid) - IPV4_SIZE, IPV4_SIZE);
    } else if (has_grh) {
        memcpy(header + offsetof(struct ibv_grh, sgid), &gid, sizeof(gid));
    }
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
                        struct ibv_grh *grh, struct ibv_ah_attr *path)
{
    (void) context;
    *path = (struct ibv_ah_attr){
        .grh.dgid = grh->sgid, .dlid = wc->slid, .is_global = 1, .port_num = port};
    if (is_ipv4()) {
        path->grh.dgid = model.gid;
        memcpy(path->grh.dgid.raw + sizeof(model.gid) - IPV4_SIZE, (uint8_t *) grh + IPV4_SOURCE,
               IPV4_SIZE);
    }
    return 0;
}

void model_deliver_datagram(const queue_pair_t *source, const send_t *send, queue_pair_t *target)
{
    const struct ibv_ah_attr *path = model_path_of(send->request.wr.ud.ah);
    const buffers_t *sink = &model_next_receive(target)->buffers;
    REQUIRE(local_key, model_may_access(target->ibqp.pd, sink, IBV_ACCESS_LOCAL_WRITE));
    const uint32_t offset = model_is_srd(target) ? 0 : GRH_SIZE;
    if (offset + send->buffers.length > sink->length) {
        model_complete_receive(target, (struct ibv_wc){.status = IBV_WC_LOC_LEN_ERR});
        return;
    }
    model_note_access(source, &send->buffers, IBV_ODP_SUPPORT_SEND);
    model_note_access(target, sink, IBV_ODP_SUPPORT_RECV);
    uint8_t bytes[GRH_SIZE];
    const bool has_grh = path->is_global && !model.hides_source;
    write_header(bytes, source, has_grh);
    const buffers_t header = model_buffer((uintptr_t) bytes, offset, 0);
    if (!model_copy(&header, target->owner, sink, 0, false)
        || !model_copy(&send->buffers, target->owner, sink, offset, false)) {
        return;
    }
    uint16_t lid = model_lid_of(source->owner->host);
    bool has_immediate = IBV_WR_SEND_WITH_IMM == send->request.opcode;
    model_complete_receive(
        target,
        (struct ibv_wc){.opcode = IBV_WC_RECV,
                        .byte_len = (uint32_t) (offset + send->buffers.length),
                        .imm_data = send->request.imm_data,
                        .src_qp = source->ibqp.qp_num
                                  & (model.garbles_source ? GARBLED_SOURCE_BITS : UINT32_MAX),
                        .slid = 0 == lid ? UINT16_MAX : lid | path->src_path_bits,
                        .wc_flags =
                            (has_grh ? IBV_WC_GRH : 0) | (has_immediate ? IBV_WC_WITH_IMM : 0)});
    model.datagrams++;
}

enum ibv_wc_status model_ud_execute(queue_pair_t *qp, const send_t *send)
{
    if (model.send_failures > 0) {
        model.send_failures--;
        qp->ibqp.state = model.state_after_failure;
        return IBV_WC_LOC_QP_OP_ERR;
    }
    queue_pair_t *target = model_qp_numbered(send->request.wr.ud.remote_qpn);
    if (model_chance(model.loss)) {
        model.lost++;
    } else if (model_reaches(qp, model_path_of(send->request.wr.ud.ah), target)
               && target->attributes.qkey == send->request.wr.ud.remote_qkey
               && NULL != model_next_receive(target)) {
        model_deliver_datagram(qp, send, target);
        if (NULL != model_next_receive(target) && model_chance(model.doubling)) {
            model_deliver_datagram(qp, send, target);
            model.doubled++;
        }
    }
    return IBV_WC_SUCCESS;
}
