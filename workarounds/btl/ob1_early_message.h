/* Holds messages back until ob1 can take them.
 *
 * Fault: with async_mpi_init, one rank can leave MPI_Init and send while another still waits there
 * for the modex. That wait makes progress before ob1 has set MPI_COMM_WORLD up, and a message for
 * it then crashes ob1.
 *
 * Releases: 5.0.
 *
 * Remedy: the BTL makes no progress in that interval. The helper thread keeps the messages. */
#ifndef RDMUD_OB1_EARLY_MESSAGE_H
#define RDMUD_OB1_EARLY_MESSAGE_H

#include "opal_config.h"

#include "opal/mca/btl/btl.h"

/* Returns the BTL's callback for opal_progress. Open MPI's parameters must have been read. */
mca_btl_base_component_progress_fn_t mca_btl_rdmud_choose_progress(void);

#endif
