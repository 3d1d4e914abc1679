#include "link/verbs/adapter.h"

#include "link/text.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FLUSH_CHANCES = 3,
    FLUSH_LOOKS = 50,
    FLUSH_PAUSE_MICROSECONDS = 100,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the list, and `users` */
static rdmud_adapter_t *adapters;

/* When libibverbs may not open a device node, it waits seconds for udev to make another and then
 * loses the cause. So we try the node ourselves first. */
static bool is_forbidden(const char *node)
{
    int descriptor = open(node, O_RDWR | O_CLOEXEC);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return descriptor < 0 && (EACCES == errno || EPERM == errno);
}

static struct ibv_context *open_node(struct ibv_device *device, char *why_not)
{
    char node[RDMUD_TEXT_SIZE];
    snprintf(node, sizeof(node), "/dev/infiniband/%s", device->dev_name);
    struct ibv_context *context = NULL;
    if (!is_forbidden(node)) {
        errno = 0;
        context = ibv_open_device(device);
    }
    if (NULL == context) {
        rdmud_text_set(why_not,
                       "cannot open the device (%s); check that %s is there and that this user "
                       "may read and write it",
                       strerror(rdmud_verb_error()), node);
    }
    return context;
}

struct ibv_context *rdmud_verbs_open(struct ibv_device *device, struct ibv_device_attr *limits,
                                     char *why_not)
{
    struct ibv_context *context = open_node(device, why_not);
    int error = NULL == context ? 0 : ibv_query_device(context, limits);
    if (0 != error) {
        rdmud_text_set(why_not, "cannot query the device: %s", strerror(error));
        ibv_close_device(context);
        return NULL;
    }
    return context;
}

static bool has_port(struct ibv_device *device, const char *port_name)
{
    const char *name = ibv_get_device_name(device);
    size_t length = strcspn(port_name, ":");
    return length == strlen(name) && 0 == memcmp(name, port_name, length);
}

static void open_by_port_name(rdmud_adapter_t *adapter, const char *port_name, char *why_not)
{
    rdmud_text_set(why_not, "the device has disappeared");
    struct ibv_device **list = ibv_get_device_list(NULL);
    if (NULL == list) {
        return;
    }
    for (int i = 0; NULL != list[i] && NULL == adapter->context; i++) {
        if (has_port(list[i], port_name)) {
            why_not[0] = '\0';
            adapter->context = rdmud_verbs_open(list[i], &adapter->limits, why_not);
        }
    }
    ibv_free_device_list(list);
}

static void destroy(rdmud_adapter_t *adapter)
{
    if (NULL != adapter->pd) {
        ibv_dealloc_pd(adapter->pd);
    }
    if (NULL != adapter->context) {
        ibv_close_device(adapter->context);
    }
    free(adapter);
}

static rdmud_adapter_t *create(const char *port_name, char *why_not)
{
    rdmud_adapter_t *adapter = calloc(1, sizeof(*adapter));
    if (NULL == adapter) {
        rdmud_text_set(why_not, "out of memory");
        return NULL;
    }
    open_by_port_name(adapter, port_name, why_not);
    if (NULL != adapter->context) {
        errno = 0;
        adapter->pd = ibv_alloc_pd(adapter->context);
        if (NULL != adapter->pd) {
            adapter->has_events = 0 == fcntl(adapter->context->async_fd, F_SETFL, O_NONBLOCK);
            return adapter;
        }
        rdmud_text_set(why_not, "cannot make a protection domain: %s",
                       strerror(rdmud_verb_error()));
    }
    destroy(adapter);
    return NULL;
}

/* Returns the list link that points to the port's adapter, or the NULL link at the end of the
 * list. */
static rdmud_adapter_t **place_of(const char *port_name)
{
    rdmud_adapter_t **place = &adapters;
    while (NULL != *place && !has_port((*place)->context->device, port_name)) {
        place = &(*place)->next;
    }
    return place;
}

rdmud_adapter_t *rdmud_adapter_take(const char *port_name, char *why_not)
{
    pthread_mutex_lock(&lock);
    rdmud_adapter_t **place = place_of(port_name);
    if (NULL == *place) {
        *place = create(port_name, why_not);
    }
    rdmud_adapter_t *adapter = *place;
    if (NULL != adapter) {
        adapter->users++;
    }
    pthread_mutex_unlock(&lock);
    return adapter;
}

void rdmud_adapter_drop(rdmud_adapter_t *adapter)
{
    pthread_mutex_lock(&lock);
    if (0 == --adapter->users) {
        rdmud_adapter_t **place = &adapters;
        while (adapter != *place) {
            place = &(*place)->next;
        }
        *place = adapter->next;
        destroy(adapter);
    }
    pthread_mutex_unlock(&lock);
}

static void count_event(rdmud_adapter_t *adapter, const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_LID_CHANGE:
        adapter->port_changes[(uint8_t) event->element.port_num]++;
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        adapter->qp_faults++;
        break;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        adapter->has_announced_flush = true;
        atomic_store((atomic_bool *) event->element.qp->qp_context, true);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        adapter->has_failed = true;
        adapter->shared_faults++;
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        adapter->shared_faults++;
        break;
    default:
        break;
    }
}

/* Each event is acknowledged at once, because another thread may be waiting to destroy the object
 * that it names. */
void rdmud_adapter_count_events(rdmud_adapter_t *adapter)
{
    struct ibv_async_event event;
    while (adapter->has_events && 0 == ibv_get_async_event(adapter->context, &event)) {
        count_event(adapter, &event);
        ibv_ack_async_event(&event);
    }
}

/* Waits for IBV_EVENT_QP_LAST_WQE_REACHED. Soft-RoCE may never send it, so after a few timeouts we
 * stop waiting on a device that has never sent one. */
void rdmud_adapter_await_flush(rdmud_adapter_t *adapter, const atomic_bool *is_flushed)
{
    for (int look = 0; look < FLUSH_LOOKS; look++) {
        rdmud_adapter_count_events(adapter);
        if (*is_flushed
            || (adapter->omitted_flushes >= FLUSH_CHANCES && !adapter->has_announced_flush)) {
            return;
        }
        usleep(FLUSH_PAUSE_MICROSECONDS);
    }
    adapter->omitted_flushes++;
}
