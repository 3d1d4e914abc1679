/* One pointer in each ompi_proc_t, for the MTL.
 *
 * Open MPI has a slot for an MTL only if it was built with libfabric or PSM. But in every release
 * the struct ends in padding, which is meant for extensions and which nothing initialises. */
#ifndef RDMUD_PROC_SLOT_H
#define RDMUD_PROC_SLOT_H

#include "ompi_config.h"

#include "ompi/proc/proc.h"

_Static_assert(0 == offsetof(ompi_proc_t, padding) % _Alignof(void *)
                   && OMPI_PROC_PADDING_SIZE >= sizeof(void *),
               "the padding can hold a pointer");

/* Makes the slot NULL in every process that exists, and in each one that is created later. Call it
 * from mtl_init, when all of them belong to this job. Ends the job if the slots cannot be had. */
void rdmud_proc_slots_claim(void);

/* The padding is declared as characters, so a pointer in it must be allowed to alias them. */
typedef void *__attribute__((may_alias)) rdmud_proc_slot_t;

static inline rdmud_proc_slot_t *rdmud_proc_slot(ompi_proc_t *proc)
{
    return (rdmud_proc_slot_t *) proc->padding;
}

#endif
