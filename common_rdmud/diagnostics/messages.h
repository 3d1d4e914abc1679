/* What rdmud tells the user: the topics of help-rdmud.txt, and the verbose log. */
#ifndef RDMUD_MESSAGES_H
#define RDMUD_MESSAGES_H

#include "common_rdmud/ompi/compat.h"

/* Each shows a topic, and the second then ends the job. Use the macros below. */
void rdmud_help(const char *topic, ...);
__attribute__((noreturn)) void rdmud_fatal(const char *topic, ...);

/* Shows a topic from every process, touching none of Open MPI's structures. */
void rdmud_help_alone(const char *topic, ...);

/* These macros pass this host's name as the topic's first argument. A warning appears once for each
 * host. The reason for ending the job usually appears only once in all. */
#define RDMUD_HELP(topic, ...) rdmud_help(topic, opal_process_info.nodename, ##__VA_ARGS__)
#define RDMUD_FATAL(topic, ...) rdmud_fatal(topic, opal_process_info.nodename, ##__VA_ARGS__)

/* The callback for rdmud_trouble_watch. It prints one line, once for each host, and neither calls
 * Open MPI nor allocates memory. */
void rdmud_tell_of_trouble(const char *name, const char *what, int error);

/* Makes Open MPI seek the help file in the folder of the shared object that holds `symbol`. */
void rdmud_help_is_beside(const void *symbol);

/* Prints one line to stderr in a single write, so that the lines of many ranks do not mix. fprintf
 * does not do that: since glibc 2.37 it writes to an unbuffered stream 128 bytes at a time. The
 * format has no newline. */
__attribute__((format(printf, 1, 2))) void rdmud_print_line(const char *format, ...);

enum {
    RDMUD_LOG_PORTS = 1, /* values of the `verbose` parameter */
    RDMUD_LOG_PEERS = 2,
};

__attribute__((format(printf, 2, 3))) void rdmud_log(int level, const char *format, ...);

#endif
