/* Fragments whose data comes from a GPU. A bulk fragment is sent from a bounce buffer once the GPU
 * has filled that. Any other holds a packed copy, and the copies that wait have a budget. */
#ifndef BTL_RDMUD_DEVICE_H
#define BTL_RDMUD_DEVICE_H

#include "btl_rdmud/btl_rdmud_frag.h"
#include "common_rdmud/runtime/bounce.h"

/* Returns a bounce buffer for a fragment with these flags, or NULL if it must be packed. */
rdmud_bounce_t *mca_btl_rdmud_bounce_for(const rdmud_peer_t *peer,
                                         const opal_convertor_t *convertor, uint32_t flags);

/* Points the second segment at up to `wanted` bytes on the device, which btl_send will copy to the
 * bounce buffer. Moves the convertor past them, and returns how many they are. */
size_t mca_btl_rdmud_attach_bounce(mca_btl_rdmud_frag_t *frag, rdmud_bounce_t *bounce,
                                   opal_convertor_t *convertor, size_t wanted);

/* Counts a packed fragment against the budget, if it is an ordered one from a GPU. */
void mca_btl_rdmud_count_copy(mca_btl_rdmud_frag_t *frag, const opal_convertor_t *convertor);

/* Undoes whichever of those two a fragment has had. */
void mca_btl_rdmud_release_device_data(mca_btl_rdmud_frag_t *frag);

#endif
