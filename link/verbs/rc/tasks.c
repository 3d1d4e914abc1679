#include "link/verbs/rc/tasks.h"

void rdmud_rc_assign(rdmud_rc_port_t *port, rdmud_rc_end_t *end, const rdmud_rc_task_t *task)
{
    rdmud_rc_end_t **place = &port->with_tasks;
    if (NULL != end->task) {
        while (end != *place) {
            place = &(*place)->next_with_task;
        }
        *place = end->next_with_task;
    }
    end->task = task;
    if (NULL == task) {
        return;
    }
    for (place = &port->with_tasks;
         NULL != *place && (!task->is_urgent || (*place)->task->is_urgent);) {
        place = &(*place)->next_with_task;
    }
    end->next_with_task = *place;
    *place = end;
    port->has_chores = true;
}

static void work(rdmud_job_t *job)
{
    rdmud_rc_port_t *port = RDMUD_CONTAINER_OF(job, rdmud_rc_port_t, job);
    port->task_error = port->task->work(port, port->task_end);
}

static void start_next(rdmud_rc_port_t *port)
{
    port->task_end = port->with_tasks;
    port->task = port->task_end->task;
    rdmud_rc_assign(port, port->task_end, NULL);
    port->job.work = work;
    rdmud_job_start(&port->job, port->uses_threads);
}

static void finish(rdmud_rc_port_t *port)
{
    rdmud_job_finish(&port->job);
    const rdmud_rc_task_t *task = port->task;
    rdmud_rc_end_t *end = port->task_end;
    port->task = NULL;
    port->task_end = NULL;
    task->finish(port, end, port->task_error);
}

void rdmud_rc_advance(rdmud_rc_port_t *port)
{
    for (;;) {
        if (NULL != port->task && rdmud_job_is_done(&port->job)) {
            finish(port);
        } else if (NULL == port->task && NULL != port->with_tasks) {
            start_next(port);
        } else {
            port->has_chores |= NULL != port->task;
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
