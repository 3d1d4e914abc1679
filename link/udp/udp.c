/* The data path of the UDP link. A train is a run of datagrams that the kernel takes as one message
 * and segments late (GSO), or delivers as one (GRO).
 *
 * System calls are made directly. The C library's wrappers are cancellation points, and a thread
 * must not be cancelled while it holds the engine's lock. They also cost two atomic operations. */
#include "link/udp/udp.h"

#include "link/datagram.h"
#include "link/rc.h"
#include "link/text.h"
#include "link/trouble.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TRAIN_SEGMENTS = 64,
    TRAIN_BYTES = 65507,
    SMALL_DATAGRAM = 2048, /* up to this size, copying is cheaper than passing an iovec */
    BUFFER_COUNT = 32,
    BUFFER_BYTES = 65536,
    POLL_GROWTH = 4, /* a poll asks for this many times what the last one got */
};

typedef struct control {
    _Alignas(struct cmsghdr) char bytes[2 * CMSG_SPACE(sizeof(int))]; /* a train's stride, and the
                                                                         traffic class */
} control_t;

typedef struct receive_buffer {
    rdmud_arrival_t arrival;
    struct iovec vector;
    struct sockaddr_in6 source;
    control_t control;
    size_t control_length;
    _Alignas(RDMUD_CACHE_LINE) uint8_t bytes[BUFFER_BYTES];
} receive_buffer_t;

/* The arguments of one sendmmsg call. */
typedef struct outbox {
    int message_count;
    struct iovec *next_vector;
    uint8_t *next_staged;
    struct mmsghdr messages[RDMUD_MAX_BATCH];
    int segments[RDMUD_MAX_BATCH]; /* datagrams in each message */
    control_t controls[RDMUD_MAX_BATCH];
    struct iovec vectors[RDMUD_MAX_BATCH * RDMUD_MAX_PIECES];
    _Alignas(RDMUD_CACHE_LINE) uint8_t staging[RDMUD_MAX_BATCH * SMALL_DATAGRAM];
} outbox_t;

typedef struct rdmud_udp_buffers {
    int poll_size;
    int idle_count;
    receive_buffer_t
        *idle[BUFFER_COUNT]; /* a stack, so the buffer likeliest to be cached is used first */
    outbox_t outbox;
    receive_buffer_t receive[BUFFER_COUNT];
} buffers_t;

static int train_capacity(uint32_t stride)
{
    return (int) RDMUD_MIN((uint32_t) TRAIN_SEGMENTS, TRAIN_BYTES / stride);
}

void rdmud_udp_choose_batch(rdmud_udp_t *udp)
{
    int train = udp->gso ? train_capacity(udp->link.address.mtu) : 1;
    udp->link.batch = (uint32_t) (RDMUD_MAX_BATCH / train * train);
}

/* Accounts for `count` datagrams that the kernel refused, and returns how many count as taken. */
static RDMUD_OUT_OF_LINE int refused(rdmud_udp_t *udp, int error, int count)
{
    if (EAGAIN == error || EINTR == error) {
        udp->link.send_room = 0;
        return 0;
    }
    udp->link.last_error = error;
    udp->link.errors += (uint64_t) count;
    return count;
}

static bool udp_send_one(rdmud_link_t *link, const rdmud_route_t *route, const void *bytes,
                         uint32_t length)
{
    rdmud_udp_t *udp = rdmud_udp_of(link);
    link->posts++;
    long sent =
        syscall(SYS_sendto, udp->socket, bytes, (size_t) length, 0, route, udp->route_length);
    return RDMUD_LIKELY(sent >= 0) || 0 != refused(udp, errno, 1);
}

static int send_small(rdmud_udp_t *udp, const rdmud_route_t *route,
                      const rdmud_datagram_t *datagram)
{
    uint8_t flat[SMALL_DATAGRAM];
    const void *bytes = datagram->pieces[0].base;
    if (1 != datagram->piece_count) {
        rdmud_datagram_flatten(datagram, flat);
        bytes = flat;
    }
    return udp_send_one(&udp->link, route, bytes, datagram->length) ? 1 : 0;
}

/* Returns how many of the datagrams can form one train. They must all have the same size, or be
 * padded to it, except that the last may be shorter. Padding pays on a fast port, where an extra
 * train costs as much as several kilobytes. */
static int train_length(const rdmud_udp_t *udp, const rdmud_datagram_t *datagrams, int count)
{
    uint32_t stride = datagrams[0].length;
    bool pads = udp->is_fast && stride <= SMALL_DATAGRAM;
    int limit = RDMUD_MIN(count, train_capacity(stride));
    int length = 1;
    while (length < limit && datagrams[length].length <= stride) {
        const rdmud_datagram_t *datagram = &datagrams[length++];
        if (datagram->length < stride && !(pads && datagram->may_pad)) {
            break;
        }
    }
    return length;
}

static void stage(outbox_t *outbox, const rdmud_datagram_t *datagrams, int count)
{
    uint8_t *start = outbox->next_staged;
    uint8_t *end = start;
    for (int i = 0; i < count; i++) {
        uint8_t *place = start + (size_t) i * datagrams->length;
        if (end != place) {
            memset(end, 0, (size_t) (place - end));
        }
        if (i + 1 < count) {
            const rdmud_piece_t *next = &datagrams[i + 1].pieces[datagrams[i + 1].piece_count - 1];
            rdmud_prefetch(next->base, next->length);
        }
        end = rdmud_datagram_flatten(&datagrams[i], place);
    }
    outbox->next_staged = end;
    *outbox->next_vector++ = (struct iovec){start, (size_t) (end - start)};
}

static void gather(outbox_t *outbox, const rdmud_datagram_t *datagrams, int count)
{
    for (int i = 0; i < count; i++) {
        for (uint32_t j = 0; j < datagrams[i].piece_count; j++) {
            const rdmud_piece_t *piece = &datagrams[i].pieces[j];
            *outbox->next_vector++ = (struct iovec){(void *) piece->base, piece->length};
        }
    }
}

static void request_segments(struct msghdr *message, control_t *control, uint16_t stride)
{
    memset(control, 0, sizeof(*control));
    message->msg_control = control->bytes;
    message->msg_controllen = CMSG_SPACE(sizeof(stride));
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    header->cmsg_level = SOL_UDP;
    header->cmsg_type = UDP_SEGMENT;
    header->cmsg_len = CMSG_LEN(sizeof(stride));
    memcpy(CMSG_DATA(header), &stride, sizeof(stride));
}

static void fill_outbox(rdmud_udp_t *udp, const rdmud_route_t *route,
                        const rdmud_datagram_t *datagrams, int count, bool as_trains)
{
    outbox_t *outbox = &udp->buffers->outbox;
    outbox->message_count = 0;
    outbox->next_vector = outbox->vectors;
    outbox->next_staged = outbox->staging;
    while (count > 0) {
        int segments = as_trains ? train_length(udp, datagrams, count) : 1;
        struct iovec *vectors = outbox->next_vector;
        if (datagrams->length <= SMALL_DATAGRAM) {
            stage(outbox, datagrams, segments);
        } else {
            gather(outbox, datagrams, segments);
        }
        int index = outbox->message_count++;
        struct msghdr *message = &outbox->messages[index].msg_hdr;
        *message = (struct msghdr){.msg_name = (void *) route,
                                   .msg_namelen = udp->route_length,
                                   .msg_iov = vectors,
                                   .msg_iovlen = (size_t) (outbox->next_vector - vectors)};
        if (segments > 1) {
            request_segments(message, &outbox->controls[index], (uint16_t) datagrams->length);
        }
        outbox->segments[index] = segments;
        datagrams += segments;
        count -= segments;
    }
}

/* Sends the outbox until the socket is full, and returns the number of datagrams taken. If the
 * kernel refuses a train whose datagrams might pass one by one, it stops and sets
 * `*train_refused`. */
static int send_outbox(rdmud_udp_t *udp, bool *train_refused)
{
    outbox_t *outbox = &udp->buffers->outbox;
    int taken = 0;
    int next = 0;
    while (next < outbox->message_count) {
        udp->link.posts++;
        long done = syscall(SYS_sendmmsg, udp->socket, &outbox->messages[next],
                            (unsigned) (outbox->message_count - next), 0);
        if (RDMUD_UNLIKELY(done < 0)) {
            int error = errno;
            int segments = outbox->segments[next];
            *train_refused = segments > 1 && (EIO == error || EINVAL == error || EMSGSIZE == error);
            if (*train_refused || 0 == refused(udp, error, segments)) {
                break;
            }
            done = 1;
        }
        for (; done > 0; done--) {
            taken += outbox->segments[next++];
        }
    }
    return taken;
}

static RDMUD_OUT_OF_LINE int send_batch(rdmud_udp_t *udp, const rdmud_route_t *route,
                                        const rdmud_datagram_t *datagrams, int count)
{
    bool train_refused = false;
    fill_outbox(udp, route, datagrams, count, udp->gso);
    int taken = send_outbox(udp, &train_refused);
    if (RDMUD_LIKELY(!train_refused)) {
        return taken;
    }
    uint64_t errors = udp->link.errors;
    fill_outbox(udp, route, datagrams + taken, count - taken, false);
    int singles = send_outbox(udp, &train_refused);
    /* Give up GSO only if the datagrams passed one by one. Otherwise the destination is at
     * fault. */
    if (singles > 0 && errors == udp->link.errors) {
        udp->gso = false;
        rdmud_udp_choose_batch(udp);
    }
    return taken + singles;
}

static int udp_send(rdmud_link_t *link, const rdmud_route_t *route,
                    const rdmud_datagram_t *datagrams, int count)
{
    if (1 == count && datagrams->length <= SMALL_DATAGRAM) {
        return send_small(rdmud_udp_of(link), route, datagrams);
    }
    return send_batch(rdmud_udp_of(link), route, datagrams, count);
}

/* The kernel counts each packet with the whole allocation that holds it. */
static uint32_t udp_backlog(const rdmud_link_t *link)
{
    int bytes = 0;
    (void) syscall(SYS_ioctl, rdmud_udp_of(link)->socket, SIOCOUTQ, &bytes);
    return (uint32_t) bytes;
}

static struct msghdr receive_request(receive_buffer_t *buffer)
{
    return (struct msghdr){.msg_name = &buffer->source,
                           .msg_namelen = sizeof(buffer->source),
                           .msg_iov = &buffer->vector,
                           .msg_iovlen = 1,
                           .msg_control = buffer->control.bytes,
                           .msg_controllen = sizeof(buffer->control.bytes)};
}

/* Describes what the kernel put into the buffer. Returns false if some of it was cut off. The
 * stride of a train comes before any other control message. */
static bool fill_arrival(receive_buffer_t *buffer, struct msghdr *message, uint32_t length)
{
    int stride = 0;
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (NULL != header && SOL_UDP == header->cmsg_level && UDP_GRO == header->cmsg_type) {
        memcpy(&stride, CMSG_DATA(header), sizeof(stride));
    }
    buffer->control_length = message->msg_controllen;
    buffer->arrival.length = length;
    buffer->arrival.stride = stride > 0 ? (uint32_t) stride : length;
    return 0 == (message->msg_flags & (MSG_TRUNC | MSG_CTRUNC));
}

static inline int received_nothing(long result)
{
    if (RDMUD_UNLIKELY(result < 0 && EAGAIN != errno && EINTR != errno)) {
        rdmud_trouble(RDMUD_TROUBLE_SOCKET_RECEIVE, errno);
    }
    return 0;
}

static int receive_one(rdmud_udp_t *udp, rdmud_arrival_t **arrivals)
{
    buffers_t *buffers = udp->buffers;
    receive_buffer_t *buffer = buffers->idle[buffers->idle_count - 1];
    struct msghdr message = receive_request(buffer);
    ssize_t length = syscall(SYS_recvmsg, udp->socket, &message, 0);
    if (length < 0 || !fill_arrival(buffer, &message, (uint32_t) length)) {
        return received_nothing(length);
    }
    buffers->idle_count--;
    arrivals[0] = &buffer->arrival;
    return 1;
}

static RDMUD_OUT_OF_LINE int receive_many(rdmud_udp_t *udp, rdmud_arrival_t **arrivals, int wanted)
{
    buffers_t *buffers = udp->buffers;
    struct mmsghdr messages[RDMUD_MAX_POLL];
    receive_buffer_t *offered[RDMUD_MAX_POLL];
    for (int i = 0; i < wanted; i++) {
        offered[i] = buffers->idle[buffers->idle_count - 1 - i];
        messages[i].msg_hdr = receive_request(offered[i]);
    }
    int received = (int) syscall(SYS_recvmmsg, udp->socket, messages, (unsigned) wanted, 0, NULL);
    if (received <= 0) {
        return received_nothing(received);
    }
    buffers->idle_count -= received;
    int count = 0;
    for (int i = 0; i < RDMUD_MIN(received, wanted); i++) {
        if (fill_arrival(offered[i], &messages[i].msg_hdr, messages[i].msg_len)) {
            arrivals[count++] = &offered[i]->arrival;
        } else {
            buffers->idle[buffers->idle_count++] = offered[i];
        }
    }
    return count;
}

/* recvmmsg makes one more attempt than there are datagrams, so a quiet link uses recvmsg, which is
 * cheaper. */
static int udp_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    rdmud_udp_t *udp = rdmud_udp_of(link);
    buffers_t *buffers = udp->buffers;
    link->send_room = RDMUD_MAX_BATCH;
    int wanted = RDMUD_MIN(buffers->poll_size, buffers->idle_count);
    if (RDMUD_UNLIKELY(wanted <= 0)) {
        link->may_hold_more = true;
        return 0;
    }
    int count = 1 == wanted ? receive_one(udp, arrivals) : receive_many(udp, arrivals, wanted);
    link->may_hold_more = count == wanted;
    buffers->poll_size = 0 == count ? 1 : RDMUD_MIN(POLL_GROWTH * count, RDMUD_MAX_POLL);
    return count;
}

static void udp_release(rdmud_link_t *link, rdmud_arrival_t *arrival)
{
    buffers_t *buffers = rdmud_udp_of(link)->buffers;
    buffers->idle[buffers->idle_count++] = RDMUD_CONTAINER_OF(arrival, receive_buffer_t, arrival);
}

/* IPv4 gives the traffic class as a byte, and IPv6 as an int. */
static bool udp_is_marked(const rdmud_link_t *link, const rdmud_arrival_t *arrival)
{
    (void) link;
    receive_buffer_t *buffer = RDMUD_CONTAINER_OF(arrival, receive_buffer_t, arrival);
    struct msghdr message = {.msg_control = buffer->control.bytes,
                             .msg_controllen = buffer->control_length};
    int traffic_class = 0;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); NULL != header;
         header = CMSG_NXTHDR(&message, header)) {
        if (IPPROTO_IP == header->cmsg_level && IP_TOS == header->cmsg_type) {
            traffic_class = *CMSG_DATA(header);
        } else if (IPPROTO_IPV6 == header->cmsg_level && IPV6_TCLASS == header->cmsg_type) {
            memcpy(&traffic_class, CMSG_DATA(header), sizeof(traffic_class));
        }
    }
    return RDMUD_ECN_CONGESTED == (traffic_class & RDMUD_ECN_CONGESTED);
}

static int udp_route_back(rdmud_link_t *link, const rdmud_arrival_t *arrival, rdmud_name_t sender,
                          rdmud_route_t *route)
{
    (void) sender;
    const receive_buffer_t *buffer = RDMUD_CONTAINER_OF(arrival, receive_buffer_t, arrival);
    memset(route, 0, sizeof(*route));
    memcpy(route, &buffer->source, rdmud_udp_of(link)->route_length);
    return 0;
}

static int udp_arm(rdmud_link_t *link)
{
    return rdmud_udp_of(link)->socket;
}

static void udp_close(rdmud_link_t *link)
{
    rdmud_udp_t *udp = rdmud_udp_of(link);
    rdmud_rc_detach(link);
    close(udp->socket);
    free(udp->buffers);
    free(udp);
}

const rdmud_link_ops_t rdmud_udp_ops = {
    .send = udp_send,
    .send_one = udp_send_one,
    .backlog = udp_backlog,
    .poll = udp_poll,
    .release = udp_release,
    .is_marked = udp_is_marked,
    .route_to = rdmud_udp_route_to,
    .route_back = udp_route_back,
    .arm = udp_arm,
    .close = udp_close,
};

bool rdmud_udp_start(rdmud_link_t *link, char *why_not)
{
    buffers_t *buffers = aligned_alloc(_Alignof(buffers_t), sizeof(*buffers));
    if (NULL == buffers) {
        rdmud_text_set(why_not, "out of memory for %zu bytes of buffers", sizeof(*buffers));
        return false;
    }
    for (int i = 0; i < BUFFER_COUNT; i++) {
        receive_buffer_t *buffer = &buffers->receive[i];
        buffer->arrival = (rdmud_arrival_t){.link = link, .data = buffer->bytes};
        buffer->vector = (struct iovec){buffer->bytes, sizeof(buffer->bytes)};
        buffers->idle[i] = buffer;
    }
    /* Page faults would take most of the first large message's time, so the memory that it needs is
     * touched now. The other buffers stay untouched until a packet reaches them. */
    memset(&buffers->outbox, 0, sizeof(buffers->outbox));
    for (int i = BUFFER_COUNT - POLL_GROWTH; i < BUFFER_COUNT; i++) {
        memset(buffers->idle[i]->bytes, 0, BUFFER_BYTES);
    }
    buffers->idle_count = BUFFER_COUNT;
    buffers->poll_size = 1;
    rdmud_udp_of(link)->buffers = buffers;
    link->send_room = RDMUD_MAX_BATCH;
    return true;
}
