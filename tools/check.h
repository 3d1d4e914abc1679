/* The parts of rdmud-check's report, in the order in which they are printed. */
#ifndef RDMUD_TOOLS_CHECK_H
#define RDMUD_TOOLS_CHECK_H

#include "tools/verdict.h"

/* Figures for a few hosts, or a map of letters for many; then the range of each figure. */
void rdmud_check_print_matrix(const rdmud_judge_t *judge);

/* Names the bad hosts and links, all or a few, with causes. Returns true if there are none. */
bool rdmud_check_print_faults(const rdmud_judge_t *judge, bool lists_all);

#endif
