/* What an administrator could change on a surveyed host. */
#ifndef RDMUD_TOOLS_ADVICE_H
#define RDMUD_TOOLS_ADVICE_H

#include "tools/survey.h"

typedef struct rdmud_tip {
    const char *topic; /* no-port, port, memlock, socket-buffer or mtu */
    bool is_fault;     /* something is wrong; other tips could only make a job faster */
    char text[2 * RDMUD_TEXT_SIZE];
} rdmud_tip_t;

typedef struct rdmud_advice {
    rdmud_tip_t *tips; /* most urgent first; the caller frees them */
    int count;
} rdmud_advice_t;

rdmud_advice_t rdmud_advise(const rdmud_survey_t *survey);

#endif
