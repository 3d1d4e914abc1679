#include "workarounds/mtl/pml_table.h"

#include "common_rdmud/diagnostics/messages.h"
#include "workarounds/mtl/buffered_send.h"
#include "workarounds/mtl/pml_bypass.h"

static bool is_bypassed(void)
{
    return mca_pml.pml_send != mtl_pml.pml_send || mca_pml.pml_isend != mtl_pml.pml_isend
           || mca_pml.pml_recv != mtl_pml.pml_recv || mca_pml.pml_irecv != mtl_pml.pml_irecv;
}

void mtl_pml_take_over(void)
{
    mtl_pml = mca_pml;
    mtl_buffered_offer(&mca_pml);
    mtl_bypass_offer(&mca_pml);
    rdmud_log(RDMUD_LOG_PEERS, "simple sends and receives %s pml/cm",
              is_bypassed() ? "bypass" : "go through");
}

/* Only what we may have replaced, since the other fields are Open MPI's to change. */
void mtl_pml_give_back(void)
{
    mca_pml.pml_isend_init = mtl_pml.pml_isend_init;
    mca_pml.pml_send = mtl_pml.pml_send;
    mca_pml.pml_isend = mtl_pml.pml_isend;
    mca_pml.pml_recv = mtl_pml.pml_recv;
    mca_pml.pml_irecv = mtl_pml.pml_irecv;
}
