/* The limit on pinned memory (RLIMIT_MEMLOCK), which queues and registrations count against. */
#ifndef RDMUD_VERBS_MEMLOCK_H
#define RDMUD_VERBS_MEMLOCK_H

#include "link/port.h"

/* The limit in force, in bytes; SIZE_MAX if there is none. */
size_t rdmud_memlock_limit(void);

/* Raises the soft limit to the hard one, and returns how much this process may then pin in all:
 * SIZE_MAX if it is unlimited or exempt. */
size_t rdmud_memlock_allowance(void);

/* Reserves the minimum that a link needs, so that links which start earlier cannot use it up.
 * Returns false, with the cure in `why_not`, if the allowance is too small. */
bool rdmud_memlock_reserve(size_t bytes, char why_not[RDMUD_TEXT_SIZE]);
void rdmud_memlock_release(size_t bytes);

/* Returns how much a link that has reserved `reserved_bytes` may pin. The links share half of what
 * is not reserved. The other half is left for connections and the user's memory. */
size_t rdmud_memlock_share(size_t reserved_bytes);

/* Says that `what` failed with `error` for want of `needed` bytes, and how to raise the limit. */
void rdmud_memlock_explain(const char *what, int error, size_t needed,
                           char why_not[RDMUD_TEXT_SIZE]);

#endif
