/* The two forms of rdmud-info's output. */
#ifndef RDMUD_TOOLS_INFO_H
#define RDMUD_TOOLS_INFO_H

#include "tools/advice.h"

/* With `is_verbose` it also prints what was probed of each port. */
void rdmud_info_print_text(const char *host, const rdmud_survey_t *survey,
                           const rdmud_advice_t *advice, bool is_verbose);

/* Valid JSON in UTF-8, whatever bytes the strings hold. */
void rdmud_info_print_json(const char *host, const rdmud_survey_t *survey,
                           const rdmud_advice_t *advice);
void rdmud_info_print_json_error(const char *error);

#endif
