/* What must be arranged with Open MPI's one-sided components before the first window is made. */
#ifndef RDMUD_WORKAROUNDS_OSC_H
#define RDMUD_WORKAROUNDS_OSC_H

#include <stdbool.h>

/* Call it once the osc framework is open. `has_btl`: rdmud's BTL is running in this process. */
void rdmud_osc_prepare(bool has_btl);

#endif
