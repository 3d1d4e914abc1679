/* pml/cm builds a convertor and a large request for every message, which costs more than matching
 * and delivering a small one. So the MTL answers the four usual calls of the PML itself when one
 * thread passes data without gaps, and hands every other case to pml/cm. */
#ifndef RDMUD_PML_BYPASS_H
#define RDMUD_PML_BYPASS_H

#include "mtl_rdmud/mtl_rdmud.h"

/* Puts those calls into the PML, unless something must see every message or buffer. */
void mtl_direct_offer(mca_pml_base_module_t *pml);

/* Frees the requests. */
void mtl_direct_finish(void);

#endif
