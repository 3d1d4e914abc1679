#include "common_rdmud/runtime/departures.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/runtime/transport.h"
#include "core/engine.h"

#include "opal/runtime/opal_progress.h"

/* Late duplicates of a process's packets have died out after this, as after TCP's TIME-WAIT. */
#define TIME_WAIT (250 * RDMUD_MILLISECOND)

typedef struct departure {
    struct departure *next;
    rdmud_name_t name;
    rdmud_time_t due;
} departure_t;

static struct {
    rdmud_lock_t lock;
    /* The earliest is first. `remove_due` is a progress callback while the queue is not empty. */
    RDMUD_QUEUE(departure_t)
    queue;
} waiting;

/* Nothing is removed during a delivery, because the message may come from that very process. */
static bool may_remove(const rdmud_context_t *context, rdmud_name_t name)
{
    return 0 == context->delivery_depth && rdmud_engine_may_remove(context->engine, name);
}

/* Some contexts may have missed the process's FIN, or sent it something since. */
static bool settle_everywhere(rdmud_name_t name)
{
    bool is_idle = true;
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        rdmud_context_t *context = &rdmud_transport.contexts[i];
        rdmud_lock(&context->lock);
        rdmud_engine_abandon(context->engine, name, rdmud_now());
        is_idle &= may_remove(context, name);
        rdmud_unlock(&context->lock);
    }
    return is_idle;
}

/* Returns false if the removal must be tried again later. The components drop their pointers to the
 * peers before the engines free them. */
static bool remove_everywhere(rdmud_name_t name)
{
    const opal_proc_t *proc = settle_everywhere(name) ? rdmud_proc_of(name) : NULL;
    if (NULL == proc) {
        return false;
    }
    for (int role = 0; role < RDMUD_ROLE_COUNT; role++) {
        const rdmud_client_t *client = &rdmud_transport.clients[role];
        if (NULL != client->remove_process && !client->remove_process(proc)) {
            return false;
        }
    }
    bool is_removed = true;
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        rdmud_context_t *context = &rdmud_transport.contexts[i];
        rdmud_lock(&context->lock);
        if (may_remove(context, name)) {
            rdmud_engine_remove(context->engine, name);
        } else {
            is_removed = false;
        }
        rdmud_unlock(&context->lock);
    }
    return is_removed;
}

static void prune_routes(void)
{
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        rdmud_context_t *context = &rdmud_transport.contexts[i];
        rdmud_lock(&context->lock);
        rdmud_engine_prune_routes(context->engine);
        rdmud_unlock(&context->lock);
    }
}

static int remove_due(void)
{
    rdmud_time_t now = rdmud_now();
    bool has_removed = false;
    rdmud_lock(&waiting.lock);
    while (NULL != waiting.queue.head && waiting.queue.head->due <= now) {
        departure_t *departure = waiting.queue.head;
        RDMUD_QUEUE_POP(&waiting.queue);
        if (remove_everywhere(departure->name)) {
            rdmud_log(RDMUD_LOG_PEERS, "rank %u of another job has finalized, and is removed",
                      (uint32_t) departure->name);
            has_removed = true;
            free(departure);
        } else {
            departure->due = now + TIME_WAIT;
            RDMUD_QUEUE_PUSH(&waiting.queue, departure);
        }
    }
    if (has_removed) {
        prune_routes();
        if (NULL == waiting.queue.head) {
            (void) opal_progress_unregister(remove_due);
        }
    }
    rdmud_unlock(&waiting.lock);
    return 0;
}

/* Each context may report the same process, so duplicates are ignored. If there is no memory for
 * the entry, the process is simply never removed. */
void rdmud_departures_add(rdmud_name_t name)
{
    rdmud_lock(&waiting.lock);
    departure_t *departure = waiting.queue.head;
    while (NULL != departure && name != departure->name) {
        departure = departure->next;
    }
    if (NULL == departure && NULL != (departure = malloc(sizeof(*departure)))) {
        if (NULL == waiting.queue.head) {
            (void) opal_progress_register(remove_due);
        }
        *departure = (departure_t){.name = name, .due = rdmud_now() + TIME_WAIT};
        RDMUD_QUEUE_PUSH(&waiting.queue, departure);
    }
    rdmud_unlock(&waiting.lock);
}

void rdmud_departures_stop(void)
{
    if (NULL != waiting.queue.head) {
        (void) opal_progress_unregister(remove_due);
    }
    while (NULL != waiting.queue.head) {
        departure_t *departure = waiting.queue.head;
        RDMUD_QUEUE_POP(&waiting.queue);
        free(departure);
    }
}
