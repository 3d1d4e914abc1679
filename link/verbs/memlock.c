#include "link/verbs/memlock.h"

#include "link/text.h"

#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    size_t bytes;
    size_t links;
} reserved = {.lock = PTHREAD_MUTEX_INITIALIZER};

size_t rdmud_memlock_limit(void)
{
    struct rlimit limit;
    if (0 != getrlimit(RLIMIT_MEMLOCK, &limit) || RLIM_INFINITY == limit.rlim_cur) {
        return SIZE_MAX;
    }
    return (size_t) limit.rlim_cur;
}

/* Root in a user namespace has every capability, but the kernel ignores them for the memlock limit.
 * Only the initial namespace maps all user ids. */
static bool is_in_user_namespace(void)
{
    char line[RDMUD_TEXT_SIZE] = "";
    FILE *map = fopen("/proc/self/uid_map", "re");
    if (NULL == map) {
        return false;
    }
    const char *count = NULL == fgets(line, sizeof(line), map) ? NULL : strrchr(line, ' ');
    (void) fclose(map);
    return NULL == count || UINT32_MAX != strtoull(count, NULL, 10);
}

static bool is_exempt(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return 0 == syscall(SYS_capget, &header, sets)
           && 0 != (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK))
           && !is_in_user_namespace();
}

size_t rdmud_memlock_allowance(void)
{
    struct rlimit limit;
    if (0 == getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_MEMLOCK, &limit);
    }
    size_t bytes = rdmud_memlock_limit();
    return SIZE_MAX == bytes || is_exempt() ? SIZE_MAX : bytes;
}

bool rdmud_memlock_reserve(size_t bytes, char why_not[RDMUD_TEXT_SIZE])
{
    size_t allowance = rdmud_memlock_allowance();
    pthread_mutex_lock(&reserved.lock);
    size_t needed = reserved.bytes + bytes;
    if (needed <= allowance) {
        reserved.bytes = needed;
        reserved.links++;
    }
    pthread_mutex_unlock(&reserved.lock);
    if (needed > allowance) {
        rdmud_memlock_explain("make room for buffers", ENOMEM, needed, why_not);
    }
    return needed <= allowance;
}

void rdmud_memlock_release(size_t bytes)
{
    pthread_mutex_lock(&reserved.lock);
    reserved.bytes -= bytes;
    reserved.links--;
    pthread_mutex_unlock(&reserved.lock);
}

size_t rdmud_memlock_share(size_t reserved_bytes)
{
    size_t allowance = rdmud_memlock_allowance();
    pthread_mutex_lock(&reserved.lock);
    size_t spare = allowance - RDMUD_MIN(allowance, reserved.bytes);
    size_t share = reserved_bytes + spare / 2 / RDMUD_MAX(reserved.links, 1U);
    pthread_mutex_unlock(&reserved.lock);
    return share;
}

void rdmud_memlock_explain(const char *what, int error, size_t needed,
                           char why_not[RDMUD_TEXT_SIZE])
{
    size_t limit = rdmud_memlock_limit();
    rdmud_text_set(why_not, "cannot %s (%s): at least %zu bytes must be pinned", what,
                   strerror(error), needed);
    if (SIZE_MAX != limit) {
        rdmud_text_append(why_not,
                          " and the memlock limit is %zu; raise it with ulimit -l, limits.conf, "
                          "or LimitMEMLOCK=infinity in the systemd unit of slurmd or sshd",
                          limit);
    }
}
