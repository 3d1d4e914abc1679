#include "mtl_rdmud/mtl_rdmud.h"

#include "common_rdmud/diagnostics/messages.h"

mtl_context_t mtl_contexts[RDMUD_MAX_CONTEXTS];
int mtl_context_count;
bool mtl_settings_allow_fast_path;
mca_pml_base_module_t mtl_pml;

void mtl_reject(mtl_kind_t kind)
{
    RDMUD_FATAL("mtl-bad-message", (int) kind);
}

void mtl_out_of_memory(size_t bytes)
{
    unsigned long unexpected = 0;
    for (int i = 0; i < mtl_context_count; i++) {
        unexpected += mtl_contexts[i].budget.bytes;
    }
    RDMUD_FATAL("mtl-out-of-memory", (unsigned long) bytes, unexpected);
}
