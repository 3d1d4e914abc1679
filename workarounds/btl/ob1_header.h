/* All that rdmud reads of ob1's headers, which Open MPI does not install. It is needed only with
 * several contexts.
 *
 * Internal, in all releases: the header types, and the place of the communicator's index in a
 * match header. ob1 numbers the matched fragments of a communicator in 16 bits, and mistakes one
 * for another once they are far enough out of order. Contexts keep no order among themselves, so
 * all such fragments for one peer must go through one context.
 *
 * Internal, from 5.0 on: the header that carries an extended CID. Each rank has its own index for
 * such a communicator, and ob1 sends the whole CID until the peer has told it the peer's index.
 * Those first fragments go through the main context, so the later ones must too. */
#ifndef RDMUD_OB1_HEADER_H
#define RDMUD_OB1_HEADER_H

#include "common_rdmud/ompi/compat.h"
#include "core/engine.h"

enum {
    RDMUD_OB1_MATCH = MCA_BTL_TAG_PML + 1, /* a whole eager message */
    RDMUD_OB1_RGET = MCA_BTL_TAG_PML + 3,  /* the last type that has a match header */
    RDMUD_OB1_CID = MCA_BTL_TAG_PML + 10,
};

static inline bool rdmud_ob1_has_index(unsigned tag)
{
    return tag >= RDMUD_OB1_MATCH && tag <= RDMUD_OB1_RGET;
}

static inline bool rdmud_ob1_has_cid(unsigned tag)
{
    return OPAL_MAJOR_VERSION >= 5 && RDMUD_OB1_CID == tag;
}

/* The receiver's index of the communicator, from a header that has one. */
uint16_t rdmud_ob1_index(const void *header);

/* Must see each header with a CID before ob1 does. Keeps the index that it names on the main
 * context. */
void rdmud_ob1_note_cid(rdmud_name_t sender, const void *header, size_t length);

/* Any thread may call these. An index stays on the main context until its peer is forgotten, also
 * when the peer reuses it. */
void rdmud_ob1_keep_on_main(rdmud_name_t peer, uint16_t index);
bool rdmud_ob1_is_kept_on_main(rdmud_name_t peer, uint16_t index);
void rdmud_ob1_forget_peer(rdmud_name_t peer);

/* Frees everything, once no thread can send. */
void rdmud_ob1_forget_all(void);

#endif
