/* For report=2: how most peers were reached, and how each of the others was. */
#ifndef RDMUD_REPORT_PEERS_H
#define RDMUD_REPORT_PEERS_H

/* The engines must have stopped. */
void rdmud_report_peers(void);

#endif
