/* The release of Open MPI that is running. One build of rdmud serves a whole series, so the headers
 * that it was compiled with do not tell which faults it will meet. */
#ifndef RDMUD_RELEASE_H
#define RDMUD_RELEASE_H

#include <stdbool.h>

/* Releases compare as these numbers do. The number just below each stands for its prereleases. */
#define RDMUD_RELEASE(major, minor, patch) (2 * ((1000UL * (major) + (minor)) * 1000 + (patch)) + 1)

extern unsigned long rdmud_running_release;

/* Sets that variable. It is called when the transport starts, before any peer exists. */
void rdmud_release_find(void);

/* Whether Open MPI may have a fault that came with one release and was mended in another. The
 * prereleases of both count as faulty. */
static inline bool rdmud_release_has_fault(unsigned long came_with, unsigned long mended_in)
{
    return rdmud_running_release >= came_with - 1 && rdmud_running_release < mended_in;
}

#endif
