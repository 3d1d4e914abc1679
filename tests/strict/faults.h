/* Fails the calls that rdmud's own libraries make, and finds what they leak. For tests only; it is
 * preloaded ahead of the strict device, and sweep.sh drives it.
 *
 * A site is a call's name with its caller and theirs: calloc@librdmud.so+0x1a2b@librdmud.so+0x3c4d.
 *
 *   RDMUD_STRICT_FOLDER  gets sites.RANK ("COUNT SITE" lines) at exit, and `injected` (the text of
 *                        the error) at the first fault
 *   RDMUD_SWEEP_SITE     the site to fail, or the start of some: calloc@
 *   RDMUD_SWEEP_FROM     the first of its calls that fails; 1
 *   RDMUD_SWEEP_TIMES    how many fail; 0: all from there on. The default is 1
 *   RDMUD_SWEEP_ERROR    an errno value, in place of the one that is usual for the call
 *   RDMUD_SWEEP_RANK     confines the faults to one rank
 *
 * At exit it prints "sweep: leaked KIND from SITE" for all that was not given back. */
#ifndef RDMUD_TESTS_STRICT_FAULTS_H
#define RDMUD_TESTS_STRICT_FAULTS_H

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct site site_t;

/* The site of the call that returns to `caller`, or NULL if that is not in rdmud. */
site_t *faults_site(const char *call, void *caller);

/* Counts the call. If it is to fail, sets errno and returns true. */
bool faults_strike(site_t *site, int usual_error);

/* Something that a site, or NULL, has got and must give back. `kind` is compared as text. */
void faults_remember(const site_t *site, const char *kind, uintptr_t thing);

/* Returns the site that got it, or NULL. */
const site_t *faults_forget(const char *kind, uintptr_t thing);

#define SITE(name) faults_site(#name, __builtin_return_address(0))

#define REAL(name)                                              \
    ({                                                          \
        static __typeof__(&name) _Atomic real;                  \
        if (NULL == real) {                                     \
            real = (__typeof__(&name)) dlsym(RTLD_NEXT, #name); \
        }                                                       \
        real;                                                   \
    })

/* Defines a call that may fail, with the result `failed`. */
#define FALLIBLE(type, name, parameters, arguments, error, failed)                 \
    type name parameters                                                           \
    {                                                                              \
        return faults_strike(SITE(name), error) ? (failed) : REAL(name) arguments; \
    }

#endif
