/* Preloaded, it makes rdmud see another version: of Open MPI if OTHER is "open-mpi" or
 * OTHER_RELEASE names one, and of every peer's wire format if OTHER is "wire". It sees another
 * build if OTHER_OPTION names a boolean of Open MPI's to flip, or OTHER_CLASS a class to enlarge.
 */
#include "opal_config.h"

#include "opal/class/opal_object.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_asked(const char *what)
{
    const char *other = getenv("OTHER");
    return NULL != other && 0 == strcmp(other, what);
}

/* Returns the symbol that the variable names, but only the first time. */
static void *take_symbol(const char *variable)
{
    const char *name = getenv(variable);
    void *symbol = NULL == name ? NULL : dlsym(RTLD_DEFAULT, name);
    (void) unsetenv(variable);
    return symbol;
}

static void pretend_another_build(void)
{
    bool *option = take_symbol("OTHER_OPTION");
    if (NULL != option) {
        *option = !*option;
    }
    opal_class_t *class = take_symbol("OTHER_CLASS");
    if (NULL != class) {
        class->cls_sizeof += sizeof(void *);
    }
}

int PMPI_Get_library_version(char *version, int *length)
{
    pretend_another_build();
    int (*real)(char *, int *) = dlsym(RTLD_NEXT, "PMPI_Get_library_version");
    int status = real(version, length);
    const char *release = is_asked("open-mpi") ? "9.9.9" : getenv("OTHER_RELEASE");
    if (NULL != release) {
        *length = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "Open MPI v%s, package: none",
                           release);
    }
    return status;
}

/* Open MPI fetches every record through PMIx, whose values hold a type, then bytes and a size. */
typedef struct value {
    uint16_t type;
    uint8_t *bytes;
    size_t size;
} value_t;

int PMIx_Get(const void *process, const char *key, const void *info, size_t count, value_t **value);
int PMIx_Get(const void *process, const char *key, const void *info, size_t count, value_t **value)
{
    __typeof__(PMIx_Get) *real = dlsym(dlopen("libpmix.so.2", RTLD_LAZY), "PMIx_Get");
    int status = real(process, key, info, count, value);
    if (0 == status && NULL != key && 0 == strcmp(key, "rdmud") && is_asked("wire")) {
        const uint32_t version = 77;
        memcpy((*value)->bytes, &version, sizeof(version));
    }
    return status;
}
