/* Whether the user asked for rdmud by name, and whether they got it. */
#ifndef RDMUD_SELECTION_H
#define RDMUD_SELECTION_H

#include <stdbool.h>

/* In a list of components, as given to --mca. */
bool rdmud_is_named_in(const char *selection);

/* In the `mtl` parameter, even if that framework is not open yet. */
bool rdmud_is_named_as_mtl(void);

/* "" until Open MPI has chosen. */
const char *rdmud_chosen_pml(void);

/* Whether monitoring or message logging lies over that PML, and must see every message. */
bool rdmud_pml_is_watched(void);

/* Once a PML is chosen, tells the user if it leaves what they named without messages. The second
 * function ends that watch. */
void rdmud_watch_selection(bool is_named_as_btl);
void rdmud_end_watching_selection(void);

#endif
