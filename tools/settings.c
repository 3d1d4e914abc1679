#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/typos.h"

#include "link/text.h"
#include "tools/settings.h"

#include "opal/runtime/opal.h"

#include <err.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static jmp_buf on_refusal;
static char refusal[RDMUD_TEXT_SIZE];

/* Under every synonym, so that no other source is left to win. */
void rdmud_settings_override(const char *name, const char *text)
{
    static const char *const frameworks[] = {"common", "btl", "mtl"};
    for (size_t i = 0; i < sizeof(frameworks) / sizeof(*frameworks); i++) {
        char variable[RDMUD_TEXT_SIZE];
        snprintf(variable, sizeof(variable), "OMPI_MCA_%s_rdmud_%s", frameworks[i], name);
        setenv(variable, text, true);
    }
}

/* Stands in for the library's, which would end the job. Reading parameters has only one topic,
 * bad-value. */
void rdmud_fatal(const char *topic, ...)
{
    struct {
        const char *host, *framework, *name, *value, *allowed;
    } bad;
    va_list arguments;
    va_start(arguments, topic);
    bad.host = va_arg(arguments, const char *);
    bad.framework = va_arg(arguments, const char *);
    bad.name = va_arg(arguments, const char *);
    bad.value = va_arg(arguments, const char *);
    bad.allowed = va_arg(arguments, const char *);
    va_end(arguments);
    rdmud_text_set(refusal, "%s cannot be \"%.80s\"; allowed: %s", bad.name, bad.value,
                   bad.allowed);
    longjmp(on_refusal, 1);
}

static void warn_of_typos(void)
{
    char *typos = rdmud_typos_describe();
    if (NULL != typos) {
        warnx("rdmud has no parameter of such a name, so this has no effect:\n%s", typos);
        free(typos);
    }
}

const rdmud_params_t *rdmud_settings_read(bool warns, char error[RDMUD_TEXT_SIZE])
{
    if (OPAL_SUCCESS != opal_init_util(NULL, NULL)) {
        snprintf(error, RDMUD_TEXT_SIZE, "Open MPI could not read its parameters");
        return NULL;
    }
    if (0 != setjmp(on_refusal)) {
        snprintf(error, RDMUD_TEXT_SIZE, "%s", refusal);
        return NULL;
    }
    rdmud_params_register();
    if (warns) {
        warn_of_typos();
    }
    rdmud_params_read("btl");
    return &rdmud_params;
}
