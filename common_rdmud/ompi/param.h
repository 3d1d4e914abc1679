/* Registers one MCA parameter, and checks its value.
 *
 * All parameters are registered as strings. With a numeric type, Open MPI silently reads "abc" as 0
 * and "5ms" as five million, and the text is gone before a component could object. */
#ifndef RDMUD_PARAM_H
#define RDMUD_PARAM_H

#include <stdbool.h>
#include <stddef.h>

typedef enum rdmud_param_kind {
    RDMUD_PARAM_NUMBER, /* 0x10, 64k, "64 KiB", 1.5MB; each of k, m, g, t is 1024 times more */
    RDMUD_PARAM_NUMBER_OR_AUTO, /* "auto" gives RDMUD_AUTO */
    RDMUD_PARAM_LONG_NUMBER,    /* into a long long */
    RDMUD_PARAM_TIME,           /* a number, but not "1.5m" or "2 m", which would mean minutes */
    RDMUD_PARAM_LEVEL,          /* a number, or a switch's word for 0 or 1 */
    RDMUD_PARAM_CHOICE,         /* gives the position in `choices` */
    RDMUD_PARAM_SWITCH,
    RDMUD_PARAM_RANGE,     /* "low-high", or one number, into two ints; empty gives 0 and 0 */
    RDMUD_PARAM_PORT_LIST, /* gives the text, which lasts while the parameter is registered */
} rdmud_param_kind_t;

typedef struct rdmud_param {
    const char *name;
    const char *help;
    const char *initial;
    const char *choices; /* separated by ", " */
    void *value;
    rdmud_param_kind_t kind;
    int level;
    long long least;
    long long most;
    char *text; /* Open MPI's copy of the value */
} rdmud_param_t;

/* Registers FRAMEWORK_rdmud_NAME, unless that is done, and returns Open MPI's index for it. */
int rdmud_param_register(rdmud_param_t *param, const char *project, const char *framework);

/* Stores each parameter's value, and takes any spaces and quotes off the ends of its text. A bad
 * one ends the job, naming itself, as a parameter of `framework`, and what is allowed. */
void rdmud_param_read(const rdmud_param_t *params, size_t count, const char *framework);

/* A table of parameters is a macro that calls its argument, X, once for each:
 *   X(kind, name, level, initial value, (limits), help)
 * From it come the fields of a struct of values, and the entries that fill such a struct. */
#define RDMUD_PARAM_FIELD(kind, name, ...) RDMUD_PARAM_FIELD_##kind(name);
#define RDMUD_PARAM_FIELD_NUMBER(name) int name
#define RDMUD_PARAM_FIELD_NUMBER_OR_AUTO(name) int name
#define RDMUD_PARAM_FIELD_LONG_NUMBER(name) long long name
#define RDMUD_PARAM_FIELD_TIME(name) int name
#define RDMUD_PARAM_FIELD_LEVEL(name) int name
#define RDMUD_PARAM_FIELD_CHOICE(name) int name
#define RDMUD_PARAM_FIELD_SWITCH(name) int name
#define RDMUD_PARAM_FIELD_RANGE(name) int name[2]
#define RDMUD_PARAM_FIELD_PORT_LIST(name) const char *name

#define RDMUD_PARAM_ENTRY(values, kind_, name_, level_, initial_, limits, help_) \
    {.name = #name_,                                                             \
     .help = (help_),                                                            \
     .initial = (initial_),                                                      \
     .value = &(values).name_,                                                   \
     .kind = RDMUD_PARAM_##kind_,                                                \
     .level = (level_),                                                          \
     RDMUD_PARAM_LIMITS_##kind_ limits},
#define RDMUD_PARAM_LIMITS_NUMBER(low, high) .least = (low), .most = (high)
#define RDMUD_PARAM_LIMITS_NUMBER_OR_AUTO RDMUD_PARAM_LIMITS_NUMBER
#define RDMUD_PARAM_LIMITS_LONG_NUMBER RDMUD_PARAM_LIMITS_NUMBER
#define RDMUD_PARAM_LIMITS_TIME RDMUD_PARAM_LIMITS_NUMBER
#define RDMUD_PARAM_LIMITS_LEVEL RDMUD_PARAM_LIMITS_NUMBER
#define RDMUD_PARAM_LIMITS_RANGE RDMUD_PARAM_LIMITS_NUMBER
#define RDMUD_PARAM_LIMITS_CHOICE(names) .choices = (names)
#define RDMUD_PARAM_LIMITS_SWITCH()
#define RDMUD_PARAM_LIMITS_PORT_LIST()

#endif
