/* The line that report=1 prints at finalize. Its keys are a promise to users: add, never rename. */
#ifndef RDMUD_REPORT_H
#define RDMUD_REPORT_H

#include "common_rdmud/ports.h"

void rdmud_report(const rdmud_open_ports_t *open, const rdmud_counters_t *counters);

#endif
