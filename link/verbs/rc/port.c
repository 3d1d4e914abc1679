#include "link/verbs/rc/port.h"

#include "link/text.h"
#include "link/verbs/pin.h"
#include "link/verbs/rc/endpoint.h"
#include "link/verbs/rc/events.h"
#include "link/verbs/rc/plan.h"
#include "link/verbs/rc/receive.h"
#include "link/verbs/rc/resources.h"
#include "link/verbs/rc/send.h"
#include "link/verbs/rc/tasks.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    LONGEST_TRANSFER = 1 << 30,
    CREDIT_NANOSECONDS = 1000000,
};

static int rc_pin(rdmud_link_t *link, void *base, size_t length, unsigned access, rdmud_pin_t *pin)
{
    return rdmud_verbs_pin(&rdmud_rc_port_of(link)->device, base, length, access, pin);
}

static int no_route_to(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route)
{
    (void) link, (void) address, (void) route;
    return EOPNOTSUPP;
}

static int no_route_back(rdmud_link_t *link, const rdmud_arrival_t *arrival, rdmud_name_t sender,
                         rdmud_route_t *route)
{
    (void) link, (void) arrival, (void) sender, (void) route;
    return EOPNOTSUPP;
}

/* Credits come back without a completion, so a timer wakes a sender that waits for them. Setting or
 * stopping it also clears it. Returns false on failure. */
static bool time_credits(rdmud_rc_port_t *port)
{
    bool was_set = port->is_timer_set;
    port->is_timer_set = 0 != port->ep_count && rdmud_rc_lacks_credits(port);
    const struct itimerspec wait = {.it_value.tv_nsec =
                                        port->is_timer_set ? CREDIT_NANOSECONDS : 0};
    return !(was_set || port->is_timer_set) || 0 == timerfd_settime(port->timer, 0, &wait, NULL);
}

static int rc_arm(rdmud_link_t *link)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    if (0 != port->ep_count) {
        port->has_deferred_work |= NULL != port->cm->progress;
        if (0 != rdmud_completions_arm(&port->completions)) {
            return -1;
        }
    }
    return time_credits(port) ? port->descriptor : -1;
}

static void close_descriptors(const rdmud_rc_port_t *port)
{
    const int descriptors[] = {port->job.wake, port->timer, port->descriptor};
    for (size_t i = 0; i < sizeof(descriptors) / sizeof(*descriptors); i++) {
        if (descriptors[i] >= 0) {
            close(descriptors[i]);
        }
    }
}

static void forget_ep(rdmud_rc_port_t *port, const rdmud_rc_ep_t *ep)
{
    const rdmud_route_t route = rdmud_rc_route_to(ep);
    rdmud_rc_forget(&port->rc, &route);
}

/* Once the tasks are done, every remaining endpoint is in `eps` or has events to report. */
static void rc_close_port(rdmud_link_t *link)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    port->uses_threads = false;
    while (rdmud_rc_await_task(port)) {
    }
    while (NULL != port->with_events) {
        forget_ep(port, port->with_events);
    }
    for (uint32_t i = 0; 0 != port->ep_count; i++) {
        if (NULL != port->eps[i]) {
            forget_ep(port, port->eps[i]);
        }
    }
    close_descriptors(port);
    if (port->is_iwarp) {
        rdmud_device_close(&port->device);
    }
    free(port);
}

static const rdmud_link_ops_t link_ops = {
    .send = rdmud_rc_send,
    .send_one = rdmud_rc_send_one,
    .poll = rdmud_rc_poll,
    .release = rdmud_rc_release,
    .route_to = no_route_to,
    .route_back = no_route_back,
    .arm = rc_arm,
    .tend = rdmud_rc_tend,
    .pin = rc_pin,
    .unpin = rdmud_verbs_unpin,
    .close = rc_close_port,
};

static const rdmud_rc_ops_t rc_ops = {
    .open = rdmud_rc_open,
    .connect = rdmud_rc_connect,
    .close = rdmud_rc_close,
    .forget = rdmud_rc_forget,
    .transfer = rdmud_rc_transfer,
    .next_event = rdmud_rc_next_event,
};

/* Returns false if the device can hold no connection. */
static bool size_up(rdmud_rc_port_t *port, const rdmud_link_settings_t *settings)
{
    struct ibv_port_attr attributes;
    if (0 != ibv_query_port(port->device.context, port->device.path.port_num, &attributes)) {
        return false;
    }
    port->rc.max_transfer = RDMUD_MIN(attributes.max_msg_sz, (uint32_t) LONGEST_TRANSFER);
    rdmud_rc_plan(port, settings);
    return port->rc.max_transfer >= port->rc.link.address.mtu && 0 != port->reads
           && rdmud_rc_fit(port);
}

/* On failure returns false and leaves no descriptor open. */
static bool open_descriptors(rdmud_rc_port_t *port)
{
    port->descriptor = epoll_create1(EPOLL_CLOEXEC);
    port->job.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    port->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (port->descriptor >= 0 && port->job.wake >= 0 && port->timer >= 0
        && 0 == rdmud_rc_watch(port, port->job.wake) && 0 == rdmud_rc_watch(port, port->timer)) {
        return true;
    }
    close_descriptors(port);
    return false;
}

void rdmud_rc_attach(rdmud_link_t *link, const rdmud_device_t *device,
                     const rdmud_link_settings_t *settings, const rdmud_rc_cm_t *cm)
{
    enum ibv_transport_type transport = device->context->device->transport_type;
    bool is_iwarp = IBV_TRANSPORT_IWARP == transport;
    if (settings->rc_max <= 0 || !(is_iwarp || IBV_TRANSPORT_IB == transport)) {
        return;
    }
    rdmud_rc_port_t *port = malloc(sizeof(*port));
    if (NULL == port) {
        return;
    }
    *port = (rdmud_rc_port_t){
        .rc = {.link = {.ops = &link_ops, .address = link->address}, .ops = &rc_ops},
        .wanted_inline = settings->inline_size,
        /* Writes are never the default: one uses a receive and a completion just as a send does,
         * and needs credits as well. */
        .wants_writes = RDMUD_RC_MODE_WRITE == settings->rc_mode && !is_iwarp,
        .is_iwarp = is_iwarp,
        .uses_threads = settings->uses_threads,
        .cm = cm,
        .device = *device,
    };
    if (!size_up(port, settings) || !open_descriptors(port)) {
        free(port);
        return;
    }
    link->rc = &port->rc;
}

void rdmud_rc_describe(const rdmud_link_t *link, char *text)
{
    const rdmud_rc_port_t *port = rdmud_rc_port_of(&link->rc->link);
    rdmud_text_append(text,
                      " rc_max=%u rc_message=%u rc_window=%u srq_depth=%u rc_writes=%d odp=%d",
                      port->max_eps, port->rc.max_message, port->rc.window, port->srq_depth,
                      port->wants_writes, port->device.uses_odp);
}
