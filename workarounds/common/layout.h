/* Whether the running Open MPI lays out its structs as the headers that rdmud was compiled with do.
 * Its loader tests nothing of the kind, and options of its configure change many of them. */
#ifndef RDMUD_LAYOUT_H
#define RDMUD_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>

/* If there is a difference, describes the first one in `how`. Call it only when the running release
 * is of the series that rdmud was built for. */
bool rdmud_layout_differs(char *how, size_t size);

#endif
