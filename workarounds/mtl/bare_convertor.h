/* Recognises a convertor that pml/cm has not prepared.
 *
 * Fault: pml/cm sends contiguous data with such a convertor. It cannot pack, and its `pBaseBuf`
 * already includes the type's lower bound, which that of a prepared convertor does not.
 *
 * Releases: those before 4.1.6. The convertor's flags show the fault, so no release number is
 * tested. */
#ifndef RDMUD_BARE_CONVERTOR_H
#define RDMUD_BARE_CONVERTOR_H

#include "opal_config.h"

#include "opal/datatype/opal_convertor.h"

static inline bool rdmud_convertor_is_bare(const opal_convertor_t *convertor)
{
    return 0 == (convertor->flags & (CONVERTOR_SEND | CONVERTOR_RECV));
}

#endif
