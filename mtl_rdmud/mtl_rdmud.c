#include "mtl_rdmud/mtl_rdmud.h"

#include "common_rdmud/diagnostics/messages.h"

#include <setjmp.h>

mtl_context_t mtl_contexts[RDMUD_MAX_CONTEXTS];
int mtl_context_count;
size_t mtl_least_eager_limit;
bool mtl_settings_allow_fast_path;
mca_pml_base_module_t mtl_pml;

typedef struct catcher {
    jmp_buf exit;
    mtl_leftovers_t *leftovers;
} catcher_t;

static _Thread_local catcher_t *catcher;

void mtl_catch_faults(mtl_context_t *context, void (*work)(mtl_context_t *context))
{
    catcher_t own;
    own.leftovers = &context->leftovers;
    catcher = &own;
    if (0 == setjmp(own.exit)) {
        work(context);
    }
    catcher = NULL;
}

static void leave_if_caught(mtl_kind_t kind, size_t bytes)
{
    if (NULL != catcher) {
        catcher->leftovers->has_fault = true;
        catcher->leftovers->bad_kind = kind;
        catcher->leftovers->lacking_bytes = bytes;
        longjmp(catcher->exit, 1);
    }
}

void mtl_reject(mtl_kind_t kind)
{
    leave_if_caught(kind, 0);
    RDMUD_FATAL("mtl-bad-message", (int) kind);
}

void mtl_out_of_memory(size_t bytes)
{
    leave_if_caught(0, bytes);
    unsigned long unexpected = 0;
    for (int i = 0; i < mtl_context_count; i++) {
        unexpected += mtl_contexts[i].budget.bytes;
    }
    RDMUD_FATAL("mtl-out-of-memory", (unsigned long) bytes, unexpected);
}
