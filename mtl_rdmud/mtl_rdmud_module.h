/* The module that pml/cm calls: its start and its end. */
#ifndef MTL_RDMUD_MODULE_H
#define MTL_RDMUD_MODULE_H

#include "mtl_rdmud/mtl_rdmud.h"

/* Sets up the module, and returns it. */
mca_mtl_base_module_t *mtl_module_start(void);
extern mca_mtl_base_module_t mtl_module;

#endif
