/* Persistent buffered sends, taken over from pml/cm. When it starts one, it points the request's
 * convertor at the attached buffer for good, so a second start would send stale bytes. */
#ifndef RDMUD_BUFFERED_SEND_H
#define RDMUD_BUFFERED_SEND_H

#include "mtl_rdmud/mtl_rdmud.h"

/* The mode in which such a send reaches the MTL, with its data still in the user's buffer. */
#define MTL_SEND_PERSISTENT_BUFFERED MCA_PML_BASE_SEND_SIZE

/* Puts its own isend_init into the PML. */
void mtl_buffered_offer(mca_pml_base_module_t *pml);

/* Packs the data into the attached buffer, and returns a request of its own for that copy, which
 * frees itself when finished. NULL if the buffer has no room. Needs no lock. */
mtl_request_t *mtl_buffered_copy(struct ompi_communicator_t *comm, const mtl_data_t *data);

#endif
