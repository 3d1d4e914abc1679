/* The verbs that rdmud calls. The strict device finds the objects that leak. */
#include "tests/strict/faults.h"

#include <infiniband/verbs.h>
#include <stddef.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define CREATES(type, name, parameters, arguments) \
    FALLIBLE(struct type *, name, parameters, arguments, ENOMEM, NULL)
#define RETURNS_ERRNO(name, parameters, arguments) \
    FALLIBLE(int, name, parameters, arguments, EIO, errno)

/* With EIO the device has been removed, and the object is gone all the same. */
#define DESTROYS(name, type)                                    \
    int name(struct type *object)                               \
    {                                                           \
        int error = faults_strike(SITE(name), EIO) ? errno : 0; \
        if (0 == error || EIO == error) {                       \
            REAL(name)(object);                                 \
        }                                                       \
        return error;                                           \
    }

/* These are no symbols but pointers in the context. All devices are taken to have the same. */
static struct ibv_context_ops original;
static struct verbs_context extended;
static int (*original_complete)(struct ibv_qp_ex *);

#define POSTS(name, queue_type, request_type)                             \
    static int name(struct queue_type *queue, struct request_type *chain, \
                    struct request_type **refused)                        \
    {                                                                     \
        if (faults_strike(SITE(ibv_##name), EIO)) {                       \
            *refused = chain;                                             \
            return errno;                                                 \
        }                                                                 \
        return original.name(queue, chain, refused);                      \
    }

/* clang-format off */
CREATES(ibv_device *, ibv_get_device_list, (int *count), (count))
CREATES(ibv_pd, ibv_alloc_pd, (struct ibv_context *context), (context))
CREATES(ibv_comp_channel, ibv_create_comp_channel, (struct ibv_context *context), (context))
CREATES(ibv_cq, ibv_create_cq,
        (struct ibv_context *context, int size, void *user, struct ibv_comp_channel *channel,
         int vector),
        (context, size, user, channel, vector))
CREATES(ibv_qp, ibv_create_qp, (struct ibv_pd *pd, struct ibv_qp_init_attr *request), (pd, request))
CREATES(ibv_srq, ibv_create_srq, (struct ibv_pd *pd, struct ibv_srq_init_attr *request),
        (pd, request))
CREATES(ibv_ah, ibv_create_ah, (struct ibv_pd *pd, struct ibv_ah_attr *path), (pd, path))
CREATES(ibv_mr, ibv_reg_mr, (struct ibv_pd *pd, void *at, size_t size, int rights),
        (pd, at, size, rights))
CREATES(ibv_mr, ibv_reg_mr_iova2,
        (struct ibv_pd *pd, void *at, size_t size, uint64_t iova, unsigned rights),
        (pd, at, size, iova, rights))

RETURNS_ERRNO(ibv_query_device, (struct ibv_context *context, struct ibv_device_attr *limits),
              (context, limits))
RETURNS_ERRNO(ibv_query_port,
              (struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *result),
              (context, port, result))
RETURNS_ERRNO(_ibv_query_gid_ex,
              (struct ibv_context *context, uint32_t port, uint32_t index,
               struct ibv_gid_entry *entry, uint32_t flags, size_t size),
              (context, port, index, entry, flags, size))
RETURNS_ERRNO(ibv_modify_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask),
              (qp, attributes, mask))
RETURNS_ERRNO(ibv_query_qp,
              (struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask,
               struct ibv_qp_init_attr *request),
              (qp, attributes, mask, request))

FALLIBLE(int, ibv_query_pkey, (struct ibv_context *context, uint8_t port, int index, __be16 *pkey),
         (context, port, index, pkey), EIO, -1)
FALLIBLE(int, ibv_init_ah_from_wc,
         (struct ibv_context *context, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh,
          struct ibv_ah_attr *path),
         (context, port, wc, grh, path), EIO, -1)
FALLIBLE(int, ibv_get_async_event, (struct ibv_context *context, struct ibv_async_event *event),
         (context, event), EIO, -1)
FALLIBLE(int, ibv_get_cq_event, (struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user),
         (channel, cq, user), EIO, -1)

DESTROYS(ibv_close_device, ibv_context)
DESTROYS(ibv_dealloc_pd, ibv_pd)
DESTROYS(ibv_destroy_comp_channel, ibv_comp_channel)
DESTROYS(ibv_destroy_cq, ibv_cq)
DESTROYS(ibv_destroy_qp, ibv_qp)
DESTROYS(ibv_destroy_srq, ibv_srq)
DESTROYS(ibv_destroy_ah, ibv_ah)
DESTROYS(ibv_dereg_mr, ibv_mr)

POSTS(post_send, ibv_qp, ibv_send_wr)
POSTS(post_recv, ibv_qp, ibv_recv_wr)
POSTS(post_srq_recv, ibv_srq, ibv_recv_wr)
/* clang-format on */

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
    return faults_strike(SITE(ibv_poll_cq), EIO) ? -1 : original.poll_cq(cq, wanted, wc);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    return faults_strike(SITE(ibv_req_notify_cq), EIO) ? errno
                                                       : original.req_notify_cq(cq, solicited_only);
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *abilities, size_t size)
{
    return faults_strike(SITE(ibv_query_device_ex), EIO)
               ? errno
               : extended.query_device_ex(context, input, abilities, size);
}

/* An extended verb has the site name of the plain one, so that both can be made to fail. */
#define CREATES_EXTENDED(type, name, site, request_type)                                \
    static struct type *name(struct ibv_context *context, struct request_type *request) \
    {                                                                                   \
        return faults_strike(SITE(site), ENOMEM) || NULL == extended.name               \
                   ? NULL                                                               \
                   : extended.name(context, request);                                   \
    }

CREATES_EXTENDED(ibv_td, alloc_td, ibv_alloc_td, ibv_td_init_attr)
CREATES_EXTENDED(ibv_pd, alloc_parent_domain, ibv_alloc_parent_domain, ibv_parent_domain_init_attr)
CREATES_EXTENDED(ibv_cq_ex, create_cq_ex, ibv_create_cq, ibv_cq_init_attr_ex)

static int wr_complete(struct ibv_qp_ex *qp)
{
    if (!faults_strike(SITE(ibv_post_send), EIO)) {
        return original_complete(qp);
    }
    ibv_wr_abort(qp);
    return errno;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *request)
{
    bool fails = faults_strike(SITE(ibv_create_qp), ENOMEM) || NULL == extended.create_qp_ex;
    struct ibv_qp *qp = fails ? NULL : extended.create_qp_ex(context, request);
    if (NULL != qp) {
        original_complete = ibv_qp_to_qp_ex(qp)->wr_complete;
        ibv_qp_to_qp_ex(qp)->wr_complete = wr_complete;
    }
    return qp;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context =
        faults_strike(SITE(ibv_open_device), ENOMEM) ? NULL : REAL(ibv_open_device)(device);
    if (NULL != context) {
        original = context->ops;
        extended = *verbs_get_ctx(context);
        context->ops.post_send = post_send;
        context->ops.post_recv = post_recv;
        context->ops.post_srq_recv = post_srq_recv;
        context->ops.poll_cq = poll_cq;
        context->ops.req_notify_cq = req_notify_cq;
        verbs_get_ctx(context)->query_device_ex = query_device_ex;
        verbs_get_ctx(context)->alloc_td = alloc_td;
        verbs_get_ctx(context)->alloc_parent_domain = alloc_parent_domain;
        verbs_get_ctx(context)->create_cq_ex = create_cq_ex;
        verbs_get_ctx(context)->create_qp_ex = create_qp_ex;
    }
    return context;
}
