/* Preloaded in front of the parts of Open MPI that the MTL calls. It aborts if the helper thread
 * calls one, and at the end if no other thread has, since it would then have seen nothing. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

static atomic_bool has_seen_a_call;

static void check_caller(const char *function)
{
    char thread[16] = "";
    prctl(PR_GET_NAME, thread);
    if (0 == strcmp(thread, "rdmud-helper")) {
        fprintf(stderr, "helper_watch: the helper thread called %s\n", function);
        abort();
    }
    has_seen_a_call = 1;
}

/* Each takes at most six integers or pointers, so one type can pass them all on. */
typedef intptr_t call_t(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);

#define WATCH(name)                                                                       \
    call_t name;                                                                          \
    intptr_t name(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f) \
    {                                                                                     \
        static call_t *_Atomic next;                                                      \
        check_caller(#name);                                                              \
        if (NULL == next) {                                                               \
            next = (call_t *) dlsym(RTLD_NEXT, #name);                                    \
        }                                                                                 \
        return next(a, b, c, d, e, f);                                                    \
    }

WATCH(opal_convertor_pack)
WATCH(opal_convertor_unpack)
WATCH(opal_hash_table_get_value_uint64)
WATCH(opal_proc_local_get)
WATCH(mca_rcache_base_vma_insert)
WATCH(mca_rcache_base_vma_delete)

__attribute__((destructor)) static void check_that_it_worked(void)
{
    if (!has_seen_a_call && 0 == strcmp(program_invocation_short_name, "cases")) {
        fputs("helper_watch: no call into Open MPI came this way\n", stderr);
        abort();
    }
}
