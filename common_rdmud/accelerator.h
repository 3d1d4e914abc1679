/* Memory that lies on a GPU. */
#ifndef RDMUD_ACCELERATOR_H
#define RDMUD_ACCELERATOR_H

#include <stdbool.h>

/* Whether a buffer may lie on a GPU, which only a convertor finds out. */
bool rdmud_may_meet_device_memory(void);

#endif
