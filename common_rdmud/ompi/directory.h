/* Publishing this process's addresses through the modex, and choosing a path from a peer's. */
#ifndef RDMUD_DIRECTORY_H
#define RDMUD_DIRECTORY_H

#include "common_rdmud/ompi/compat.h"
#include "common_rdmud/runtime/context.h"

static inline rdmud_name_t rdmud_name_of(opal_process_name_t name)
{
    return (rdmud_name_t) name.jobid << 32 | name.vpid;
}

/* NULL if Open MPI cannot tell of the process. */
static inline const opal_proc_t *rdmud_proc_of(rdmud_name_t name)
{
    return opal_proc_for_name(
        (opal_process_name_t){.jobid = (opal_jobid_t) (name >> 32), .vpid = (opal_vpid_t) name});
}

/* Returns an OPAL code. */
int rdmud_directory_publish(const rdmud_context_t *contexts, int count, uint32_t key);

/* Frees what was remembered of peers. Any record that is published later replaces the last. */
void rdmud_directory_close(void);

/* Returns false unless the process is on this host and has a ring. May block. */
bool rdmud_directory_find_shm(const rdmud_context_t *context, const opal_proc_t *proc,
                              rdmud_shm_address_t *address);

/* Fills `contact` with the pairs of ports, or returns false if there is none, which the user is
 * told if `must_explain`. May block. */
bool rdmud_directory_find(const rdmud_context_t *context, const opal_proc_t *proc,
                          bool must_explain, rdmud_contact_t *contact);

#endif
