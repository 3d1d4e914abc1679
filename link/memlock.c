#include "link/memlock.h"

#include "link/text.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t rdmud_memlock_limit(void)
{
    struct rlimit limit;
    if (0 != getrlimit(RLIMIT_MEMLOCK, &limit) || RLIM_INFINITY == limit.rlim_cur) {
        return SIZE_MAX;
    }
    return (size_t) limit.rlim_cur;
}

static bool is_exempt(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return 0 == syscall(SYS_capget, &header, sets)
           && 0 != (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

size_t rdmud_memlock_allowance(void)
{
    struct rlimit limit;
    if (0 == getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_MEMLOCK, &limit);
    }
    return is_exempt() ? SIZE_MAX : rdmud_memlock_limit();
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
