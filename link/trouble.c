#include "link/trouble.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

static struct {
    const char *name;
    const char *what;
    atomic_bool was_told;
} kinds[] = {
    [RDMUD_TROUBLE_MEMORY] = {.name = "memory", .what = "get memory"},
    [RDMUD_TROUBLE_DEVICE_LIST] = {.name = "device-list", .what = "list the RDMA devices"},
    [RDMUD_TROUBLE_SOCKET_RECEIVE] = {.name = "receive", .what = "receive from a UDP socket"},
    [RDMUD_TROUBLE_POLL] = {.name = "poll", .what = "poll an adapter for completions"},
    [RDMUD_TROUBLE_POST_RECEIVE] = {.name = "post", .what = "give an adapter receive buffers"},
    [RDMUD_TROUBLE_ARM] = {.name = "arm", .what = "have an adapter wake the helper thread"},
    [RDMUD_TROUBLE_RESTART] = {.name = "restart", .what = "restart an adapter's failed queue pair"},
};

static void (*watcher)(const char *name, const char *what, int error);

void rdmud_trouble_watch(void (*tell)(const char *name, const char *what, int error))
{
    watcher = tell;
}

void rdmud_trouble(rdmud_trouble_t kind, int error)
{
    if (NULL != watcher && !atomic_exchange(&kinds[kind].was_told, true)) {
        int kept = errno;
        watcher(kinds[kind].name, kinds[kind].what, error);
        errno = kept;
    }
}
