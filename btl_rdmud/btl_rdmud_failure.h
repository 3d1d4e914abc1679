/* The BTL's sending and receiving in a job that outlives its failed processes. Only such a job gets
 * these functions, so no other pays for their checks.
 *
 * Once a process has failed, ob1 ends each request that involves it with MPI_ERR_PROC_FAILED, and
 * may at once reuse the request. So nothing of that process may reach ob1 any more: neither a
 * fragment, nor the completion of a send, even with an error. */
#ifndef BTL_RDMUD_FAILURE_H
#define BTL_RDMUD_FAILURE_H

#include "btl_rdmud/btl_rdmud.h"
#include "common_rdmud/runtime/transport.h"

/* Each replaces the functions that need a check. */
void mca_btl_rdmud_make_client_fault_tolerant(rdmud_client_t *client);
void mca_btl_rdmud_make_module_fault_tolerant(mca_btl_base_module_t *module);

#endif
