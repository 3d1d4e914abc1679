#include "common_rdmud/messages.h"

#include "common_rdmud/params.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>

void rdmud_help_is_beside(const void *symbol)
{
    Dl_info object;
    char *path = 0 == dladdr(symbol, &object) ? NULL : realpath(object.dli_fname, NULL);
    if (NULL != path) {
        (void) opal_show_help_add_dir(dirname(path));
        free(path);
    }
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
    (void) fprintf(stderr, "[%s:%u] rdmud: %s\n", opal_process_info.nodename,
                   OPAL_PROC_MY_NAME.vpid, text);
}
