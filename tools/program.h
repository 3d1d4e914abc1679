/* What the programs have in common: flags, exit statuses, the version and memory. */
#ifndef RDMUD_TOOLS_PROGRAM_H
#define RDMUD_TOOLS_PROGRAM_H

#include "link/port.h"

enum {
    RDMUD_EXIT_FINE = 0,
    RDMUD_EXIT_FAULT = 1,  /* found in the host or the cluster */
    RDMUD_EXIT_MISUSE = 2, /* or the program could not do its work */
};

/* A flag sets `is_given`, or takes a number, or else takes the value of `parameter`. */
typedef struct rdmud_flag {
    const char *name;
    bool *is_given;
    double *number;
    double least;
    double most;
    const char *parameter;
} rdmud_flag_t;

typedef struct rdmud_command {
    bool wants_help;
    bool wants_version;
    char error[RDMUD_TEXT_SIZE]; /* the first, or "" */
} rdmud_command_t;

/* Reads the common flags and `own`, which ends with a nameless one. Goes on past errors. */
void rdmud_command_read(rdmud_command_t *command, char **argv, const rdmud_flag_t *own);

/* Prints the help, with the common flags between `head` and `tail`, or else the version. */
void rdmud_command_answer(const rdmud_command_t *command, const char *program, const char *head,
                          const char *tail);

/* The names of the links that are built in, ending with NULL. */
extern const char *const rdmud_built_links[];

/* Zeroed memory. Ends the program if there is none. */
void *rdmud_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* `status`, unless the output could not be written. */
int rdmud_exit_status(int status);

static inline const char *rdmud_plural(size_t count)
{
    return 1 == count ? "" : "s";
}

#endif
