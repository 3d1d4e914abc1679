/* Chunks that arrive for a buffer that lies on a GPU and has no gaps. */
#ifndef MTL_RDMUD_DEVICE_H
#define MTL_RDMUD_DEVICE_H

#include "mtl_rdmud/mtl_rdmud.h"

/* Copies as much of the chunk as fits to the receive's offset. The copy may go on after this has
 * returned, and the receive does not finish before it. The helper thread may not call this. */
void mtl_device_write(mtl_request_t *receive, mtl_data_t chunk);

#endif
