/* Whether the user asked for rdmud by name. */
#ifndef RDMUD_SELECTION_H
#define RDMUD_SELECTION_H

#include <stdbool.h>

/* In a list of components, as given to --mca. */
bool rdmud_is_named_in(const char *selection);

/* In the `mtl` parameter, even if that framework is not open yet. */
bool rdmud_is_named_as_mtl(void);

#endif
