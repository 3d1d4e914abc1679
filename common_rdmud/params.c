#include "common_rdmud/params.h"

#include "common_rdmud/compat.h"

#include "opal/mca/base/mca_base_var.h"

rdmud_params_t rdmud_params;

#define ENTRY(...) RDMUD_PARAM_ENTRY(rdmud_params, __VA_ARGS__)
static rdmud_param_t table[] = {RDMUD_PARAMS(ENTRY)};
enum {
    COUNT = sizeof(table) / sizeof(table[0])
};

void rdmud_params_register(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        int index = rdmud_param_register(&table[i], "common");
        if (index >= 0) {
            (void) mca_base_var_register_synonym(index, "opal", "btl", "rdmud", table[i].name, 0);
        }
    }
}

void rdmud_params_read(void)
{
    rdmud_param_read(table, COUNT);
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    (void) mca_base_var_get_value(mca_base_var_find("opal", "common", "rdmud", "link"), NULL,
                                  &source, NULL);
    rdmud_params.link_was_set = MCA_BASE_VAR_SOURCE_DEFAULT != source;
}
