#include "common_rdmud/workarounds/osc.h"

void rdmud_osc_prepare(bool has_btl)
{
    (void) has_btl;
}
