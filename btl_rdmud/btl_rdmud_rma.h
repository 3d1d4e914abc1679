/* Registration, put, get and atomics. */
#ifndef BTL_RDMUD_RMA_H
#define BTL_RDMUD_RMA_H

#include "btl_rdmud/btl_rdmud.h"

/* Adds the one-sided functions, flags and limits to the module of this port. */
void mca_btl_rdmud_rma_offer(mca_btl_base_module_t *module, const rdmud_port_t *port);

#endif
