/* The module that pml/cm calls: its start and end, and the progress that hands each arriving
 * message to the file that handles its kind. */
#ifndef MTL_RDMUD_MODULE_H
#define MTL_RDMUD_MODULE_H

#include "mtl_rdmud/mtl_rdmud.h"

/* Sets up the module, and returns it. */
mca_mtl_base_module_t *mtl_module_start(void);
extern mca_mtl_base_module_t mtl_module;
extern const rdmud_client_t mtl_client;

#endif
