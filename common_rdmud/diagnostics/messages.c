#include "common_rdmud/diagnostics/messages.h"

#include "common_rdmud/ompi/params.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    ABORT_SECONDS = 2, /* for mpirun to end the other ranks after one has aborted */
};

/* The ranks of a host race to create a file in the job's session folder, which mpirun removes. */
static bool is_first_on_host(const char *topic)
{
    const char *folder = opal_process_info.job_session_dir;
    char path[PATH_MAX];
    if (NULL == folder || snprintf(path, sizeof(path), "%s/rdmud-%s", folder, topic) >= PATH_MAX) {
        return true;
    }
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    bool is_first = file >= 0 || EEXIST != errno;
    if (file >= 0) {
        (void) close(file);
    }
    return is_first;
}

/* Writes to stderr, and not through opal_show_help, whose relay to mpirun loses messages:
 * at random with Open MPI 4.1 on PMIx 4, and when an abort overtakes them. */
static void print(const char *topic, va_list arguments)
{
    char *text = rdmud_help_text(topic, arguments);
    if (NULL != text) {
        (void) fputs(text, stderr);
        free(text);
    }
}

static bool show(const char *topic, va_list arguments)
{
    bool is_first = is_first_on_host(topic);
    if (is_first) {
        print(topic, arguments);
    }
    return is_first;
}

void rdmud_help_alone(const char *topic, ...)
{
    va_list arguments;
    va_start(arguments, topic);
    print(topic, arguments);
    va_end(arguments);
}

void rdmud_help(const char *topic, ...)
{
    va_list arguments;
    va_start(arguments, topic);
    (void) show(topic, arguments);
    va_end(arguments);
}

void rdmud_fatal(const char *topic, ...)
{
    /* Most faults strike every rank. The other ranks wait here, so that rank 0 can print the
     * message and end the job before they repeat it. */
    if (0 != OPAL_PROC_MY_NAME.vpid) {
        (void) sleep(ABORT_SECONDS);
    }
    va_list arguments;
    va_start(arguments, topic);
    if (!show(topic, arguments)) {
        /* Another rank of this host is printing the message, and must not be cut short. */
        (void) sleep(ABORT_SECONDS);
    }
    va_end(arguments);
    rdmud_abort_job();
}

void rdmud_tell_of_trouble(const char *name, const char *what, int error)
{
    if (is_first_on_host(name)) {
        rdmud_log(0, "cannot %s (%s); if that lasts, the job will be slow, stall or fail", what,
                  strerror(error));
    }
}

void rdmud_help_is_beside(const void *symbol)
{
    Dl_info object;
    char *path = 0 == dladdr(symbol, &object) ? NULL : realpath(object.dli_fname, NULL);
    if (NULL != path) {
        rdmud_help_look_in(dirname(path));
        free(path);
    }
}

void rdmud_print_line(const char *format, ...)
{
    char line[PIPE_BUF];
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(line, sizeof(line) - 1, format, arguments);
    va_end(arguments);
    memcpy(line + strlen(line), "\n", sizeof("\n"));
    (void) fputs(line, stderr);
}

void rdmud_log(int level, const char *format, ...)
{
    if (rdmud_params.verbose < level) {
        return;
    }
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    rdmud_print_line("[%s:%u] rdmud: %s", opal_process_info.nodename, OPAL_PROC_MY_NAME.vpid, text);
}
