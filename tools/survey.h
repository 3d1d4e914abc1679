/* Every port of this host, tried out and chosen or passed over as a job that names rdmud would. */
#ifndef RDMUD_TOOLS_SURVEY_H
#define RDMUD_TOOLS_SURVEY_H

#include "tools/settings.h"

typedef enum rdmud_standing {
    RDMUD_CHOSEN,
    RDMUD_STANDBY,  /* UDP, for peers that verbs does not reach */
    RDMUD_SPARE,    /* it works, but others come first */
    RDMUD_EXCLUDED, /* by the settings, so it was not tried */
    RDMUD_UNUSABLE,
} rdmud_standing_t;

typedef struct rdmud_finding {
    rdmud_port_t port; /* its `why_not` is "" only if it is chosen */
    rdmud_standing_t standing;
    bool has_failed;              /* it looked usable, but could not be opened or started */
    rdmud_link_t *link;           /* started, if it is chosen or on standby; else NULL */
    char probed[RDMUD_TEXT_SIZE]; /* "key=value" words, or "" if it was never started */
} rdmud_finding_t;

typedef struct rdmud_survey {
    const rdmud_params_t *params;
    rdmud_link_settings_t settings;
    rdmud_finding_t *findings; /* verbs, then UDP; each best first */
    int count;
    int chosen_count; /* 0 if a job would not start */
    int standby_room; /* for so many more */
    bool has_adapter;
    bool uses_adapter;
    char why_no_verbs[RDMUD_TEXT_SIZE]; /* if there is no such port at all; else "" */
    char why_no_udp[RDMUD_TEXT_SIZE];
    size_t memlock; /* bytes that may be pinned; SIZE_MAX if any number */
} rdmud_survey_t;

void rdmud_survey_take(rdmud_survey_t *survey, const rdmud_params_t *params);
void rdmud_survey_close(rdmud_survey_t *survey);

const char *rdmud_standing_name(rdmud_standing_t standing);

/* "udp", "iwarp", "infiniband", "roce-v1", "roce-v2", or "verbs" if the port does not tell. */
const char *rdmud_fabric_name(const rdmud_port_t *port);

/* The IP address and prefix length, or the LID, or the GID; "" if the port has none. */
void rdmud_port_print_address(const rdmud_port_t *port, char text[RDMUD_TEXT_SIZE]);

#endif
