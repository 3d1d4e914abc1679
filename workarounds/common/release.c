#include "ompi_config.h"

#include "workarounds/common/release.h"

#include <ctype.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum {
    DECIMAL = 10
};

unsigned long rdmud_running_release;

static unsigned long next_number(char **text)
{
    *text += strcspn(*text, "0123456789");
    return strtoul(*text, text, DECIMAL);
}

/* The text begins as "Open MPI v4.1.4," or "Open MPI v4.1.5rc2,". */
void rdmud_release_find(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    (void) PMPI_Get_library_version(version, &length);
    char *rest = version;
    unsigned long major = next_number(&rest);
    unsigned long minor = next_number(&rest);
    unsigned long patch = next_number(&rest);
    bool is_prerelease = isalpha((unsigned char) *rest);
    rdmud_running_release = RDMUD_RELEASE(major, minor, patch) - (is_prerelease ? 1 : 0);
}
