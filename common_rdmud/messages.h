/* What rdmud tells the user: the topics of help-rdmud.txt, and the verbose log. */
#ifndef RDMUD_MESSAGES_H
#define RDMUD_MESSAGES_H

#include "common_rdmud/compat.h"

#include "opal/util/show_help.h"

/* Every topic takes this host's name first. mpirun shows a topic once per job. */
#define RDMUD_HELP(topic, ...) \
    (void) opal_show_help("help-rdmud.txt", topic, true, opal_process_info.nodename, ##__VA_ARGS__)

#define RDMUD_FATAL(topic, ...)           \
    do {                                  \
        RDMUD_HELP(topic, ##__VA_ARGS__); \
        rdmud_abort_job();                \
    } while (0)

/* Makes Open MPI seek the help file in the folder of the shared object that holds `symbol`. */
void rdmud_help_is_beside(const void *symbol);

enum {
    RDMUD_LOG_PORTS = 1, /* values of the `verbose` parameter */
    RDMUD_LOG_PEERS = 2,
};

__attribute__((format(printf, 2, 3))) void rdmud_log(int level, const char *format, ...);

#endif
