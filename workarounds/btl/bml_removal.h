/* Removes a process that has finalized from the BML, which is Open MPI's table of the BTL
 * endpoints of each process.
 *
 * Fault: Open MPI drops those endpoints only in its own finalize, so a server that spawns or
 * accepts jobs would keep them for ever. rdmud reads the BML's slot in the process, and calls the
 * BML itself.
 *
 * Releases: all. */
#ifndef RDMUD_BML_REMOVAL_H
#define RDMUD_BML_REMOVAL_H

#include "ompi_config.h"

#include "opal/util/proc.h"

/* The BML adds the process anew if it is ever used again. */
void rdmud_bml_remove(const opal_proc_t *proc);

#endif
