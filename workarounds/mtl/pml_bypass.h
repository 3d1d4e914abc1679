/* The MTL's own send, isend, recv and irecv, which take the place of pml/cm's in the PML's table,
 * and its own wait for such an irecv, in the table of functions on requests.
 *
 * Internal, in all releases: those tables, and the fields of a request and of a datatype.
 *
 * This mends no fault. pml/cm builds a convertor and a large request for every message, which
 * costs more than matching and delivering a small one. So the MTL answers these calls itself when
 * a single-threaded program passes data without gaps, and hands every other case to Open MPI. */
#ifndef RDMUD_PML_BYPASS_H
#define RDMUD_PML_BYPASS_H

#include "mtl_rdmud/mtl_rdmud.h"

/* Puts those functions into the tables. It does not if the parameter pml_bypass is 0, or if
 * monitoring or message logging must see every message. */
void mtl_bypass_offer(mca_pml_base_module_t *pml);

/* Frees the requests, and gives back the wait. */
void mtl_bypass_finish(void);

#endif
