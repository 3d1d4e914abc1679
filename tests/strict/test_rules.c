/* Breaks each rule of the model of verbs, just after doing the like of it properly. */
#include "tests/link/model/verbs.h"
#include "tests/link/support.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PORT = 2,
    DEPTH = 4,
    INLINE = 16,
    QKEY = 7,
    BYTES = 8192,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    PLACE = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
};

static jmp_buf escape;
static model_rule_t expected;
static bool has_fired[MODEL_RULE_COUNT];

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_ah_attr path;
static struct ibv_ah *ah;
static struct ibv_qp *ud;

void model_rule_broken(model_rule_t rule, const char *condition)
{
    if (rule != expected) {
        fail_msg("unexpected: %s (%s)", model_rule_text(rule), condition);
    }
    has_fired[rule] = true;
    longjmp(escape, 1);
}

#define BREAKS(rule, statement)                            \
    do {                                                   \
        expected = RULE_##rule;                            \
        if (0 == setjmp(escape)) {                         \
            (void) (statement);                            \
            fail_msg("%s let %s pass", #rule, #statement); \
        }                                                  \
        expected = MODEL_RULE_COUNT;                       \
    } while (0)

static struct ibv_qp *create_pair(enum ibv_qp_type type, struct ibv_srq *srq)
{
    return ibv_create_qp(pd, &(struct ibv_qp_init_attr){.qp_type = type,
                                                        .send_cq = cq,
                                                        .recv_cq = cq,
                                                        .srq = srq,
                                                        .cap = {DEPTH, DEPTH, 1, 1, INLINE}});
}

static int move(struct ibv_qp *qp, enum ibv_qp_state state, int mask, struct ibv_qp_attr attributes)
{
    attributes.qp_state = state;
    attributes.port_num = PORT;
    attributes.pkey_index = 1;
    return ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
}

static void connect_to(struct ibv_qp *qp, const struct ibv_qp *other, enum ibv_mtu mtu)
{
    const struct ibv_qp_attr attributes = {.qp_access_flags = ALL_RIGHTS,
                                           .ah_attr = path,
                                           .path_mtu = mtu,
                                           .dest_qp_num = other->qp_num,
                                           .min_rnr_timer = 1,
                                           .max_rd_atomic = 1,
                                           .max_dest_rd_atomic = 1};
    move(qp, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS, attributes);
    move(qp, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC
             | IBV_QP_MIN_RNR_TIMER,
         attributes);
    move(qp, IBV_QPS_RTS,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY
             | IBV_QP_MAX_QP_RD_ATOMIC,
         attributes);
}

static struct ibv_qp *looped_connection(struct ibv_srq *srq)
{
    struct ibv_qp *qp = create_pair(IBV_QPT_RC, srq);
    connect_to(qp, qp, IBV_MTU_1024);
    return qp;
}

/* From the start of `mr`: on UD to `ud`, and by RDMA to the middle of `mr`. */
static int post(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t length, unsigned flags)
{
    struct ibv_sge segment = {(uintptr_t) mr->addr, length, mr->lkey};
    struct ibv_send_wr request = {.sg_list = &segment,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .send_flags = flags,
                                  .wr.rdma = {segment.addr + BYTES / 2, mr->rkey}};
    if (IBV_QPT_UD == qp->qp_type) {
        request.wr.ud.ah = ah;
        request.wr.ud.remote_qpn = ud->qp_num;
        request.wr.ud.remote_qkey = QKEY;
    }
    return ibv_post_send(qp, &request, &(struct ibv_send_wr *){NULL});
}

static int send_byte(struct ibv_qp *qp, unsigned flags)
{
    return post(qp, IBV_WR_SEND, 1, flags);
}

static int post_receive(struct ibv_qp *qp, uint32_t key)
{
    struct ibv_sge segment = {(uintptr_t) mr->addr + BYTES / 2, BYTES / 2, key};
    struct ibv_recv_wr request = {.sg_list = &segment, .num_sge = 1};
    struct ibv_recv_wr *refused = NULL;
    return NULL == qp->srq ? ibv_post_recv(qp, &request, &refused)
                           : ibv_post_srq_recv(qp->srq, &request, &refused);
}

static int poll_all(void)
{
    struct ibv_wc completions[4 * DEPTH];
    return ibv_poll_cq(cq, COUNT_OF(completions), completions);
}

static int set_up(void **state)
{
    (void) state;
    model_reset();
    expected = MODEL_RULE_COUNT;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    pd = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 6 * DEPTH, NULL, NULL, 0);
    void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mr = ibv_reg_mr(pd, memory, BYTES, ALL_RIGHTS);
    path = (struct ibv_ah_attr){.dlid = model.port.lid, .port_num = PORT};
    ah = ibv_create_ah(pd, &path);
    ud = create_pair(IBV_QPT_UD, NULL);
    const struct ibv_qp_attr attributes = {.qkey = QKEY};
    return move(ud, IBV_QPS_INIT, PLACE | IBV_QP_QKEY, attributes)
           + move(ud, IBV_QPS_RTR, 0, attributes)
           + move(ud, IBV_QPS_RTS, IBV_QP_SQ_PSN, attributes);
}

static void objects__are_destroyed_once_in_order_and_all(void **state)
{
    (void) state;
    BREAKS(object_in_use, ibv_destroy_cq(cq));
    ibv_destroy_qp(ud);
    BREAKS(dead_object, send_byte(ud, 0));
    ibv_destroy_cq(cq);
    ibv_destroy_ah(ah);
    BREAKS(object_in_use, ibv_dealloc_pd(pd));
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(pd);
    BREAKS(leak, model_check_nothing_is_left());
    ibv_close_device(context);
    model_check_nothing_is_left();
}

static void events__are_acknowledged_and_never_waited_for(void **state)
{
    (void) state;
    struct ibv_async_event event;
    BREAKS(blocking_read, ibv_get_async_event(context, &event));
    model_fail_silently(ud->qp_num);
    assert_int_equal(0, ibv_get_async_event(context, &event));
    BREAKS(unacknowledged_event, ibv_destroy_qp(ud));
    ibv_ack_async_event(&event);
    ibv_destroy_qp(ud);
}

static void states__take_the_right_attributes(void **state)
{
    (void) state;
    struct ibv_qp *qp = create_pair(IBV_QPT_UD, NULL);
    struct ibv_qp_attr attributes = {.qkey = 1U << 31, .sq_psn = 1 << 24};
    BREAKS(wrong_state, post_receive(qp, mr->lkey));
    BREAKS(transition, move(qp, IBV_QPS_RTR, 0, attributes));
    BREAKS(transition, move(qp, IBV_QPS_INIT, PLACE, attributes));
    BREAKS(privileged_qkey, move(qp, IBV_QPS_INIT, PLACE | IBV_QP_QKEY, attributes));
    attributes.qkey = QKEY;
    move(qp, IBV_QPS_INIT, PLACE | IBV_QP_QKEY, attributes);
    move(qp, IBV_QPS_RTR, 0, attributes);
    BREAKS(wrong_state, send_byte(qp, 0));
    BREAKS(attribute_range, move(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN, attributes));
}

static void paths__fit_the_port(void **state)
{
    (void) state;
    path.src_path_bits = 1 << model.port.lmc;
    BREAKS(attribute_range, ibv_create_ah(pd, &path));
    model.port.flags = IBV_QPF_GRH_REQUIRED;
    BREAKS(missing_grh, ibv_create_ah(pd, &path));
}

static void sends__hold_their_slot_handle_and_buffer_until_polled(void **state)
{
    (void) state;
    for (int i = 0; i < DEPTH; i++) {
        send_byte(ud, DEPTH - 1 == i ? IBV_SEND_SIGNALED : 0);
    }
    model_work();
    BREAKS(send_queue_full, send_byte(ud, 0));
    BREAKS(handle_in_use, ibv_destroy_ah(ah));
    assert_int_equal(1, poll_all());
    send_byte(ud, IBV_SEND_SIGNALED);
    model_work();
    ++*(uint8_t *) mr->addr;
    BREAKS(buffer_reused, poll_all());
    for (int i = 1; i < DEPTH; i++) {
        send_byte(ud, 0);
    }
    BREAKS(never_signalled, send_byte(ud, 0));
}

static void requests__keep_to_what_was_granted(void **state)
{
    (void) state;
    struct ibv_qp *rc = looped_connection(NULL);
    post(ud, IBV_WR_SEND, INLINE, IBV_SEND_INLINE);
    post(ud, IBV_WR_SEND, 2048, 0);
    BREAKS(inline_data, post(ud, IBV_WR_SEND, INLINE + 1, IBV_SEND_INLINE));
    BREAKS(inline_data, post(rc, IBV_WR_RDMA_READ, 1, IBV_SEND_INLINE));
    BREAKS(too_long, post(ud, IBV_WR_SEND, 2049, 0));
    model.port.max_msg_sz = 100;
    BREAKS(too_long, post(rc, IBV_WR_RDMA_WRITE, 101, 0));
    BREAKS(opcode, post(ud, IBV_WR_RDMA_WRITE, 1, 0));
    BREAKS(opcode, post(rc, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 0));
    BREAKS(opcode, send_byte(ud, IBV_SEND_FENCE));
    BREAKS(segments, post(rc, IBV_WR_SEND, 0, 0));
    BREAKS(segments, ibv_post_recv(ud, &(struct ibv_recv_wr){.num_sge = 2}, NULL));
    for (int i = 0; i < DEPTH; i++) {
        post_receive(ud, mr->lkey);
    }
    BREAKS(receive_queue_full, post_receive(ud, mr->lkey));
}

static void memory__is_registered_with_the_right_rights(void **state)
{
    (void) state;
    BREAKS(rights, ibv_reg_mr(pd, mr->addr, 1, IBV_ACCESS_REMOTE_WRITE));
    ibv_reg_mr(pd, mr->addr, 1, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING);
    BREAKS(relaxed_ordering, ibv_reg_mr(pd, mr->addr, 1, ALL_RIGHTS | IBV_ACCESS_RELAXED_ORDERING));
    BREAKS(on_demand, ibv_reg_mr(pd, mr->addr, 1, IBV_ACCESS_ON_DEMAND));
    BREAKS(local_key, post_receive(ud, mr->rkey));
    BREAKS(local_key, post_receive(ud, ibv_reg_mr(pd, mr->addr, BYTES, 0)->lkey));
    send_byte(ud, 0);
    ibv_dereg_mr(mr);
    BREAKS(local_key, model_work());
}

static void memory__is_paged_only_for_what_is_offered(void **state)
{
    (void) state;
    model.odp_operations = IBV_ODP_SUPPORT_WRITE;
    mr = ibv_reg_mr(pd, mr->addr, BYTES, ALL_RIGHTS | IBV_ACCESS_ON_DEMAND);
    struct ibv_qp *rc = looped_connection(NULL);
    post(rc, IBV_WR_RDMA_WRITE, 1, 0);
    model_work();
    post(rc, IBV_WR_RDMA_READ, 1, 0);
    BREAKS(on_demand, model_work());
}

static void memory__stays_mapped(void **state)
{
    (void) state;
    post(looped_connection(NULL), IBV_WR_RDMA_WRITE, 1, 0);
    munmap(mr->addr, BYTES);
    BREAKS(unmapped, model_work());
}

static void completion_queues__hold_all_that_can_come(void **state)
{
    (void) state;
    struct ibv_qp *failed = create_pair(IBV_QPT_RC, NULL);
    move(failed, IBV_QPS_ERR, 0, (struct ibv_qp_attr){0});
    for (int i = 0; i < cq->cqe; i++) {
        post_receive(failed, mr->lkey);
    }
    BREAKS(cq_overrun, post_receive(failed, mr->lkey));
    create_pair(IBV_QPT_RC, NULL);
    BREAKS(cq_size, create_pair(IBV_QPT_RC, NULL));
}

static void connections__share_only_queues_that_have_locks(void **state)
{
    (void) state;
    model.has_thread_domains = true;
    struct ibv_parent_domain_init_attr domain = {
        .pd = pd, .td = ibv_alloc_td(context, &(struct ibv_td_init_attr){0})};
    pd = ibv_alloc_parent_domain(context, &domain);
    struct ibv_srq_init_attr size = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
    assert_non_null(create_pair(IBV_QPT_RC, NULL));
    BREAKS(thread_domain, ibv_create_srq(pd, &size));
    cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(
        context, &(struct ibv_cq_init_attr_ex){.cqe = 4 * DEPTH,
                                               .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                                               .parent_domain = pd}));
    assert_non_null(create_pair(IBV_QPT_UD, NULL));
    BREAKS(thread_domain, create_pair(IBV_QPT_RC, NULL));
}

static void connections__agree_on_their_mtu(void **state)
{
    (void) state;
    struct ibv_qp *near = create_pair(IBV_QPT_RC, NULL);
    struct ibv_qp *far = create_pair(IBV_QPT_RC, NULL);
    connect_to(near, far, IBV_MTU_1024);
    connect_to(far, near, IBV_MTU_512);
    post(near, IBV_WR_RDMA_WRITE, 1, 0);
    BREAKS(unequal_ends, model_work());
}

static void connections__give_back_what_they_took_from_an_srq(void **state)
{
    (void) state;
    model.flushes_late = true;
    struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}});
    struct ibv_qp *rc = looped_connection(srq);
    create_pair(IBV_QPT_RC, srq);
    post_receive(rc, mr->lkey);
    post_receive(rc, mr->lkey);
    send_byte(rc, 0);
    assert_int_equal(1, poll_all());
    BREAKS(srq_receive_lost, ibv_destroy_qp(rc));
    move(rc, IBV_QPS_ERR, 0, (struct ibv_qp_attr){0});
    BREAKS(srq_receive_lost, ibv_destroy_qp(rc));
    struct ibv_async_event event;
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    while (0 != ibv_get_async_event(context, &event)) {
    }
    ibv_ack_async_event(&event);
    assert_int_equal(1, poll_all());
    ibv_destroy_qp(rc);
}

/* What hardware does without calling it an error. */
static void a_write_overtakes_a_read_unless_it_is_fenced(void **state)
{
    (void) state;
    uint8_t *bytes = mr->addr;
    struct ibv_qp *rc = looped_connection(NULL);
    for (int is_fenced = 0; is_fenced <= 1; is_fenced++) {
        bytes[0] = 'w';
        bytes[BYTES / 2] = 'r';
        post(rc, IBV_WR_RDMA_READ, 1, 0);
        post(rc, IBV_WR_RDMA_WRITE, 1,
             IBV_SEND_SIGNALED | IBV_SEND_INLINE | (is_fenced ? IBV_SEND_FENCE : 0));
        assert_int_equal(1, poll_all());
        assert_int_equal(is_fenced ? 'r' : 'w', bytes[0]);
    }
    post(rc, IBV_WR_RDMA_WRITE, 1, IBV_SEND_SIGNALED);
    model_work();
    bytes[0]++;
    BREAKS(buffer_reused, poll_all());
}

static void every_rule_has_fired(void **state)
{
    (void) state;
    for (model_rule_t rule = 0; rule < MODEL_RULE_COUNT; rule++) {
        if (!has_fired[rule]) {
            fail_msg("no test breaks %s", model_rule_text(rule));
        }
    }
}

#define RULE_TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RULE_TEST(objects__are_destroyed_once_in_order_and_all),
        RULE_TEST(events__are_acknowledged_and_never_waited_for),
        RULE_TEST(states__take_the_right_attributes),
        RULE_TEST(paths__fit_the_port),
        RULE_TEST(sends__hold_their_slot_handle_and_buffer_until_polled),
        RULE_TEST(requests__keep_to_what_was_granted),
        RULE_TEST(memory__is_registered_with_the_right_rights),
        RULE_TEST(memory__is_paged_only_for_what_is_offered),
        RULE_TEST(memory__stays_mapped),
        RULE_TEST(completion_queues__hold_all_that_can_come),
        RULE_TEST(connections__share_only_queues_that_have_locks),
        RULE_TEST(connections__agree_on_their_mtu),
        RULE_TEST(connections__give_back_what_they_took_from_an_srq),
        RULE_TEST(a_write_overtakes_a_read_unless_it_is_fenced),
        cmocka_unit_test(every_rule_has_fired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
