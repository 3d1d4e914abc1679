/* A first-in, first-out list of structs that have a `next` member. All zero is empty. */
#ifndef RDMUD_QUEUE_H
#define RDMUD_QUEUE_H

#include <stddef.h>

#define RDMUD_QUEUE(type) \
    struct {              \
        type *head;       \
        type *tail;       \
    }

#define RDMUD_QUEUE_PUSH(queue, item)     \
    do {                                  \
        (item)->next = NULL;              \
        if (NULL == (queue)->head) {      \
            (queue)->head = (item);       \
        } else {                          \
            (queue)->tail->next = (item); \
        }                                 \
        (queue)->tail = (item);           \
    } while (0)

/* Unlinks the head. `tail` means nothing while the queue is empty. */
#define RDMUD_QUEUE_POP(queue) ((queue)->head = (queue)->head->next)

#endif
