/* Failures that are borne and tried again, and that would leave a stalled or slow job without a
 * cause if they lasted. Each kind is told once, from whichever thread meets it. */
#ifndef RDMUD_TROUBLE_H
#define RDMUD_TROUBLE_H

typedef enum rdmud_trouble {
    RDMUD_TROUBLE_MEMORY,
    RDMUD_TROUBLE_DEVICE_LIST,
    RDMUD_TROUBLE_SOCKET_RECEIVE,
    RDMUD_TROUBLE_POLL,
    RDMUD_TROUBLE_POST_RECEIVE,
    RDMUD_TROUBLE_ARM,
    RDMUD_TROUBLE_RESTART,
} rdmud_trouble_t;

/* Call it before any other thread can meet trouble. `tell` may be called under any lock and without
 * memory to spare; `name` is one word for the kind, and `what` completes "cannot". */
void rdmud_trouble_watch(void (*tell)(const char *name, const char *what, int error));

/* Keeps errno. */
__attribute__((cold)) void rdmud_trouble(rdmud_trouble_t kind, int error);

#endif
