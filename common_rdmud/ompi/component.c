#include "ompi_config.h"

#include "common_rdmud/ompi/component.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/diagnostics/statistics.h"
#include "common_rdmud/ompi/params.h"
#include "workarounds/common/layout.h"

#include "opal/mca/base/mca_base_pvar.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define TEXT_OF(number) #number
#define RELEASE(major, minor) "Open MPI v" TEXT_OF(major) "." TEXT_OF(minor) "."
#define BUILT_FOR RELEASE(OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION)

static bool fits_open_mpi(void)
{
    static bool has_complained;
    char running[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    (void) PMPI_Get_library_version(running, &length);
    char how[RDMUD_TEXT_SIZE] = "it is of another series";
    bool is_our_series = 0 == strncmp(running, BUILT_FOR, strlen(BUILT_FOR));
    if (is_our_series && !rdmud_layout_differs(how, sizeof(how))) {
        return true;
    }
    if (!has_complained) {
        has_complained = true;
        running[strcspn(running, ",")] = '\0';
        rdmud_help_alone("other-open-mpi", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                         OMPI_RELEASE_VERSION, running, how);
    }
    return false;
}

static int read_statistic(const mca_base_pvar_t *variable, void *value, void *object)
{
    (void) object;
    rdmud_statistics_t statistics = rdmud_statistics();
    memcpy(value, (const char *) &statistics + *(const size_t *) variable->ctx, sizeof(uint64_t));
    return OPAL_SUCCESS;
}

static void register_statistics(const mca_base_component_t *component)
{
#define ENTRY(name, meaning) {#name, meaning, offsetof(rdmud_statistics_t, name)},
    static struct {
        const char *name;
        const char *meaning;
        size_t offset;
    } table[] = {RDMUD_STATISTICS(ENTRY)};
    /* Open MPI reads a counter as its growth since the handle was made; a size is read as it is. */
    for (size_t i = 0; i < sizeof(table) / sizeof(table[0]); i++) {
        bool is_size = offsetof(rdmud_statistics_t, pinned_bytes) == table[i].offset;
        (void) mca_base_component_pvar_register(
            component, table[i].name, table[i].meaning, OPAL_INFO_LVL_4,
            is_size ? MCA_BASE_PVAR_CLASS_SIZE : MCA_BASE_PVAR_CLASS_COUNTER,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_statistic, NULL, NULL,
            &table[i].offset);
    }
}

static void register_built_links(const mca_base_component_t *component)
{
    static char *links[2]; /* each component's own, since Open MPI frees it with the component */
    char **text = &links[0 == strcmp(component->mca_type_name, "btl")];
    *text = RDMUD_HAVE_RDMACM  ? "verbs, iwarp, udp, shm"
            : RDMUD_HAVE_VERBS ? "verbs, udp, shm"
                               : "udp, shm";
    (void) mca_base_component_var_register(
        component, "built_links", "The links that this build has", MCA_BASE_VAR_TYPE_STRING, NULL,
        0, MCA_BASE_VAR_FLAG_DEFAULT_ONLY, OPAL_INFO_LVL_4, MCA_BASE_VAR_SCOPE_CONSTANT,
        (void *) text);
}

bool rdmud_component_register(const mca_base_component_t *component, rdmud_param_t *own,
                              size_t own_count)
{
    rdmud_help_is_beside(own);
    if (!fits_open_mpi()) {
        return false;
    }
    rdmud_params_register();
    register_statistics(component);
    register_built_links(component);
    for (size_t i = 0; i < own_count; i++) {
        (void) rdmud_param_register(&own[i], component->mca_project_name, component->mca_type_name);
    }
    return true;
}
