/* A first-in, first-out list of structs that have a `next` member. A queue that is all zero is
 * empty. */
#ifndef RDMUD_QUEUE_H
#define RDMUD_QUEUE_H

#include <stddef.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses. */
#define RDMUD_QUEUE(type) \
    struct {              \
        type *head;       \
        type *tail;       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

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

/* Unlinks an item that is in the queue, in time proportional to its position. */
#define RDMUD_QUEUE_REMOVE(queue, item)                   \
    do {                                                  \
        __typeof__(item) before = NULL;                   \
        __typeof__(item) *place = &(queue)->head;         \
        for (; (item) != *place; place = &before->next) { \
            before = *place;                              \
        }                                                 \
        *place = (item)->next;                            \
        if ((item) == (queue)->tail) {                    \
            (queue)->tail = before;                       \
        }                                                 \
    } while (0)

#endif
