/* Sends: choosing between an eager message and a rendezvous. */
#ifndef MTL_RDMUD_SEND_H
#define MTL_RDMUD_SEND_H

#include "mtl_rdmud/mtl_rdmud.h"

/* Adds the sending functions to the module. */
void mtl_send_offer(mca_mtl_base_module_t *module);

#endif
