/* The parameters of a job, read by the components' own code from wherever Open MPI finds them. */
#ifndef RDMUD_TOOLS_SETTINGS_H
#define RDMUD_TOOLS_SETTINGS_H

#include "common_rdmud/ompi/params.h"
#include "link/port.h"

/* Makes `text` the value of a parameter, whatever the environment and the files say. */
void rdmud_settings_override(const char *name, const char *text);

/* Returns NULL if a value is bad; `error` then names it and what is allowed. If `warns`,
 * mistyped names are listed on stderr. */
const rdmud_params_t *rdmud_settings_read(bool warns, char error[RDMUD_TEXT_SIZE]);

#endif
