/* Memory that lies on a GPU, which the processor must not touch and an adapter must not pin.
 * Only the program's threads may call these, never the helper. */
#ifndef RDMUD_ACCELERATOR_H
#define RDMUD_ACCELERATOR_H

#include <stdbool.h>
#include <stddef.h>

/* Whether Open MPI has an accelerator. That is settled before any component starts. */
bool rdmud_may_meet_device_memory(void);

/* Asks the accelerator, which can be slow. Managed memory counts as the device's. */
bool rdmud_is_on_device(const void *address);

/* Each returns once the bytes are in place. A failure ends the job. */
void rdmud_copy_from_device(void *host, const void *device, size_t length);
void rdmud_copy_to_device(void *device, const void *host, size_t length);

#endif
