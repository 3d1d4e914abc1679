/* The limit on pinned memory (RLIMIT_MEMLOCK), which queues and registrations count against. */
#ifndef RDMUD_MEMLOCK_H
#define RDMUD_MEMLOCK_H

#include "link/port.h"

/* The limit in force, in bytes; SIZE_MAX if there is none. */
size_t rdmud_memlock_limit(void);

/* Raises the soft limit to the hard one, and returns how much this process may then pin in all:
 * SIZE_MAX if it is unlimited or exempt. */
size_t rdmud_memlock_allowance(void);

/* Says that `what` failed with `error` for want of `needed` bytes, and how to raise the limit. */
void rdmud_memlock_explain(const char *what, int error, size_t needed,
                           char why_not[RDMUD_TEXT_SIZE]);

#endif
