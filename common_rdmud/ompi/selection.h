/* Whether the user asked for rdmud by name, and whether they got it. */
#ifndef RDMUD_SELECTION_H
#define RDMUD_SELECTION_H

#include <stdbool.h>

/* Whether rdmud is named in a list of components, as given to --mca. */
bool rdmud_is_named_in(const char *selection);

/* Whether rdmud is named in the `mtl` parameter. This works even before that framework is open. */
bool rdmud_is_named_as_mtl(void);

/* The name of the PML that Open MPI has chosen, or "" before it has chosen. */
const char *rdmud_chosen_pml(void);

/* Whether monitoring or message logging wraps that PML, and so must see every message. */
bool rdmud_pml_is_watched(void);

/* The first arranges a warning for a user who named rdmud, in case Open MPI then chooses a PML that
 * will not use it. The second cancels that. */
void rdmud_watch_selection(bool is_named_as_btl);
void rdmud_end_watching_selection(void);

#endif
