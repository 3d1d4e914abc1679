/* Preloaded, it makes rdmud see another version: of Open MPI if OTHER is "open-mpi", and of every
 * peer's wire format if it is "wire". */
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int is_asked(const char *what)
{
    const char *other = getenv("OTHER");
    return NULL != other && 0 == strcmp(other, what);
}

int PMPI_Get_library_version(char *version, int *length)
{
    int (*real)(char *, int *) = dlsym(RTLD_NEXT, "PMPI_Get_library_version");
    int status = real(version, length);
    if (is_asked("open-mpi")) {
        *length = (int) strlen(strcpy(version, "Open MPI v9.9.9, package: none"));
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
