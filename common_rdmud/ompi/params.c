#include "common_rdmud/ompi/params.h"

#include "common_rdmud/ompi/compat.h"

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

/* Both components' synonyms are registered at once, because the component that starts first reads
 * the values for both. */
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

const char *rdmud_params_link_name(const rdmud_params_t *params)
{
    static const char *const names[] = {
        [RDMUD_LINK_AUTO] = "auto", [RDMUD_LINK_VERBS] = "verbs", [RDMUD_LINK_UDP] = "udp"};
    return names[params->link];
}

rdmud_link_settings_t rdmud_params_for_links(rdmud_name_t self)
{
    const rdmud_params_t *params = &rdmud_params;
    return (rdmud_link_settings_t){.include = params->if_include,
                                   .exclude = params->if_exclude,
                                   .self = self,
                                   .mtu = RDMUD_AUTO == params->mtu ? 0 : params->mtu,
                                   .traffic_class = params->traffic_class,
                                   .send_depth = params->send_depth,
                                   .receive_depth = params->receive_depth,
                                   .repost_watermark = params->repost_watermark,
                                   .cq_size = RDMUD_AUTO == params->cq_size ? 0 : params->cq_size,
                                   .inline_size = params->inline_size,
                                   .qkey = params->qkey,
                                   .start_psn = params->start_psn,
                                   .pkey = params->pkey,
                                   .service_level = params->service_level,
                                   .source_path_bits = params->source_path_bits,
                                   .gid_index = params->gid_index,
                                   .relaxed_ordering = params->relaxed_ordering,
                                   .rc_max = params->rc_max,
                                   .rc_send_depth = params->rc_send_depth,
                                   .rc_receive_depth = params->rc_receive_depth,
                                   .use_srq = 0 != params->srq,
                                   .srq_depth = params->srq_depth,
                                   .rc_mode = (rdmud_rc_mode_t) params->rc_mode,
                                   .use_odp = 0 != params->odp,
                                   .use_srd = 0 != params->srd,
                                   .udp_port_min = params->udp_port_range[0],
                                   .udp_port_max = params->udp_port_range[1],
                                   .udp_buffer = params->udp_buffer,
                                   .udp_offload = 0 != params->udp_offload};
}
