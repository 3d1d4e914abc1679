#include "link/verbs/rc/tasks.h"

void rdmud_rc_assign(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, const rdmud_rc_task_t *task)
{
    rdmud_rc_ep_t **place = &port->with_tasks;
    if (NULL != ep->task) {
        while (ep != *place) {
            place = &(*place)->next_with_task;
        }
        *place = ep->next_with_task;
    }
    ep->task = task;
    if (NULL == task) {
        return;
    }
    for (place = &port->with_tasks;
         NULL != *place && (!task->is_urgent || (*place)->task->is_urgent);) {
        place = &(*place)->next_with_task;
    }
    ep->next_with_task = *place;
    *place = ep;
    port->has_deferred_work = true;
}

static void work(rdmud_job_t *job)
{
    rdmud_rc_port_t *port = RDMUD_CONTAINER_OF(job, rdmud_rc_port_t, job);
    port->task_error = port->task->work(port, port->task_ep);
}

static void start_next(rdmud_rc_port_t *port)
{
    port->task_ep = port->with_tasks;
    port->task = port->task_ep->task;
    rdmud_rc_assign(port, port->task_ep, NULL);
    port->job.work = work;
    rdmud_job_start(&port->job, port->uses_threads);
}

static void finish(rdmud_rc_port_t *port)
{
    rdmud_job_finish(&port->job);
    const rdmud_rc_task_t *task = port->task;
    rdmud_rc_ep_t *ep = port->task_ep;
    port->task = NULL;
    port->task_ep = NULL;
    task->finish(port, ep, port->task_error);
}

void rdmud_rc_advance(rdmud_rc_port_t *port)
{
    for (;;) {
        if (NULL != port->task && rdmud_job_is_done(&port->job)) {
            finish(port);
        } else if (NULL == port->task && NULL != port->with_tasks) {
            start_next(port);
        } else {
            port->has_deferred_work |= NULL != port->task;
            return;
        }
    }
}

bool rdmud_rc_await_task(rdmud_rc_port_t *port)
{
    bool has_task = NULL != port->task || NULL != port->with_tasks;
    if (NULL != port->task) {
        finish(port);
    }
    rdmud_rc_advance(port);
    return has_task;
}
