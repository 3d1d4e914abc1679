/* Reports failures that a link tolerates and retries. If one lasted, the job would stall or crawl
 * with no visible cause. Each kind is reported once, from whichever thread meets it. */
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

/* Sets the function that reports. Call this before any other thread can meet a failure. `tell` may
 * be called under any lock, and when memory has run out. `name` is one word for the kind of
 * failure, and `what` completes a sentence that begins with "cannot". */
void rdmud_trouble_watch(void (*tell)(const char *name, const char *what, int error));

/* Reports a failure, unless its kind has been reported before. Leaves errno unchanged. */
__attribute__((cold)) void rdmud_trouble(rdmud_trouble_t kind, int error);

#endif
