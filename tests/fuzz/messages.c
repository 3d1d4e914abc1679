/* Stands in for common_rdmud/diagnostics/messages.c, which needs a running Open MPI. */
#include "common_rdmud/diagnostics/messages.h"

#include "tests/fuzz/fuzz.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

static jmp_buf catcher;
static bool is_catching;
static const char *fatal_topic;

const char *fuzz_catch_fatal(void (*function)(void *argument), void *argument)
{
    fatal_topic = NULL;
    is_catching = true;
    if (0 == setjmp(catcher)) {
        function(argument);
    }
    is_catching = false;
    return fatal_topic;
}

void rdmud_fatal(const char *topic, ...)
{
    FUZZ_CHECK(is_catching);
    fatal_topic = topic;
    longjmp(catcher, 1);
}

void rdmud_help(const char *topic, ...)
{
    (void) topic;
}

/* Formats the line, so that the sanitizer sees its arguments. */
void rdmud_log(int level, const char *format, ...)
{
    (void) level;
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
}
