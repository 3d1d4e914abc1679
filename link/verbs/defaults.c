#include "link/verbs/defaults.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#    include <cpuid.h>
#endif

enum {
    /* DSCP 26 with ECN, as UCX sends. Many sites give priority flow control only to this class. */
    USUAL_ROCE_CLASS = 106
};

/* Only NVIDIA's own driver has this file. If a class is set, it begins "Global tclass=N". */
uint8_t rdmud_default_traffic_class(const struct ibv_device *device, const rdmud_port_t *port)
{
    static const char lead[] = "Global tclass=";
    if (RDMUD_FABRIC_ROCE_V2 != port->address.fabric) {
        return 0;
    }
    char path[sizeof(device->ibdev_path) + RDMUD_PORT_NAME_SIZE];
    (void) snprintf(path, sizeof(path), "%s/tc/%d/traffic_class", device->ibdev_path, port->number);
    FILE *file = fopen(path, "re");
    if (NULL == file) {
        return USUAL_ROCE_CLASS;
    }
    char line[RDMUD_TEXT_SIZE];
    bool is_set = NULL != fgets(line, sizeof(line), file) && 0 == strncmp(lead, line, strlen(lead));
    (void) fclose(file);
    const char *digits = line + strlen(lead);
    char *end = NULL;
    unsigned long number = is_set ? strtoul(digits, &end, 10) : 0;
    return is_set && end != digits && number <= UINT8_MAX ? (uint8_t) number : USUAL_ROCE_CLASS;
}

/* UCX too relaxes the order only on AMD's processors. */
bool rdmud_default_relaxed_ordering(void)
{
#ifdef __x86_64__
    unsigned vendor = 0;
    return 0 != __get_cpuid_max(0, &vendor) && signature_AMD_ebx == vendor;
#else
    return false;
#endif
}

int rdmud_default_comp_vector(const struct ibv_context *context)
{
    int core = sched_getcpu();
    return core > 0 && context->num_comp_vectors > 0 ? core % context->num_comp_vectors : 0;
}
