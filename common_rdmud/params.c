#include "common_rdmud/params.h"

#include "common_rdmud/compat.h"

#include "opal/mca/base/mca_base_var.h"

rdmud_params_t rdmud_params;

#define ENTRY(...) RDMUD_PARAM_ENTRY(rdmud_params, __VA_ARGS__)
static rdmud_param_t table[] = {RDMUD_PARAMS(ENTRY)};
enum {
    COUNT = sizeof(table) / sizeof(table[0])
};

static void add_synonym(int index, const char *project, const char *framework, const char *name)
{
    if (index >= 0 && mca_base_var_find(project, framework, "rdmud", name) < 0) {
        (void) mca_base_var_register_synonym(index, project, framework, "rdmud", name, 0);
    }
}

/* Both synonyms at once: the component that starts first reads the values for both. */
void rdmud_params_register(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        int index = rdmud_param_register(&table[i], "opal", "common");
        add_synonym(index, "opal", "btl", table[i].name);
        add_synonym(index, "ompi", "mtl", table[i].name);
    }
}

void rdmud_params_read(const char *framework)
{
    rdmud_param_read(table, COUNT, framework);
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    (void) mca_base_var_get_value(mca_base_var_find("opal", "common", "rdmud", "link"), NULL,
                                  &source, NULL);
    rdmud_params.link_was_set = MCA_BASE_VAR_SOURCE_DEFAULT != source;
}
