#include "common_rdmud/param.h"

#include "common_rdmud/messages.h"
#include "link/port.h"

#include "opal/mca/base/mca_base_var.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static void describe_allowed(const rdmud_param_t *param, char text[RDMUD_TEXT_SIZE])
{
    switch (param->kind) {
    case RDMUD_PARAM_NUMBER:
    case RDMUD_PARAM_NUMBER_OR_AUTO:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "%sa number from %d to %d",
                        RDMUD_PARAM_NUMBER == param->kind ? "" : "auto, or ", param->least,
                        param->most);
        break;
    case RDMUD_PARAM_CHOICE:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "%s", param->choices);
        break;
    case RDMUD_PARAM_SWITCH:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "0 or 1");
        break;
    case RDMUD_PARAM_RANGE:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "LOW-HIGH, both from %d to %d, or nothing",
                        param->least, param->most);
        break;
    case RDMUD_PARAM_PORT_LIST:
        (void) snprintf(text, RDMUD_TEXT_SIZE,
                        "a comma-separated list of devices (mlx5_0), ports (mlx5_0:1), "
                        "interfaces (eth0) or CIDR blocks (10.1.0.0/16)");
        break;
    }
}

int rdmud_param_register(rdmud_param_t *param, const char *project, const char *framework)
{
    int index = mca_base_var_find(project, framework, "rdmud", param->name);
    if (index >= 0) {
        return index;
    }
    char allowed[RDMUD_TEXT_SIZE];
    char help[4 * RDMUD_TEXT_SIZE];
    describe_allowed(param, allowed);
    (void) snprintf(help, sizeof(help), "%s. Allowed: %s", param->help, allowed);
    param->text = (char *) param->initial;
    /* DWG: it goes when its component is unloaded, and its storage with that. */
    return mca_base_var_register(project, framework, "rdmud", param->name, help,
                                 MCA_BASE_VAR_TYPE_STRING, NULL, 0, MCA_BASE_VAR_FLAG_DWG,
                                 OPAL_INFO_LVL_1 + (param->level - 1), MCA_BASE_VAR_SCOPE_READONLY,
                                 (void *) &param->text);
}

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char) *text)) {
        text++;
    }
    return text;
}

/* The position of `text` in a list separated by ", ", ignoring case and outer spaces; or -1. */
static int position_in(const char *choices, const char *text)
{
    text = skip_spaces(text);
    for (int position = 0; '\0' != *choices; position++) {
        size_t length = strcspn(choices, ",");
        if (0 == strncasecmp(choices, text, length) && '\0' == *skip_spaces(text + length)) {
            return position;
        }
        choices += length + strspn(choices + length, ", ");
    }
    return -1;
}

/* Returns what follows the number and any spaces, or NULL if there is none within the limits. */
static const char *read_number(const rdmud_param_t *param, const char *text, int *value)
{
    static const char multiples[] = "kmg";
    text = skip_spaces(text);
    char *end = NULL;
    errno = 0;
    long long number = strtoll(text, &end, 0 == strncasecmp(text, "0x", 2) ? 16 : 10);
    if (end == text || 0 != errno || number < INT_MIN || number > INT_MAX) {
        return NULL;
    }
    const char *multiple = '\0' == *end ? NULL : strchr(multiples, tolower((unsigned char) *end));
    if (NULL != multiple) {
        number *= 1LL << 10 * (multiple - multiples + 1);
        end++;
    }
    if (number < param->least || number > param->most) {
        return NULL;
    }
    *value = (int) number;
    return skip_spaces(end);
}

static bool read_range(const rdmud_param_t *param, const char *text, int range[2])
{
    range[0] = 0;
    const char *rest = skip_spaces(text);
    if ('\0' != *rest) {
        rest = read_number(param, rest, &range[0]);
    }
    range[1] = range[0];
    if (NULL != rest && '-' == *rest) {
        rest = read_number(param, rest + 1, &range[1]);
    }
    return NULL != rest && '\0' == *rest && range[0] <= range[1];
}

static bool read_value(const rdmud_param_t *param, const char *text)
{
    int *number = param->value;
    char bad_entry[RDMUD_TEXT_SIZE];
    switch (param->kind) {
    case RDMUD_PARAM_NUMBER_OR_AUTO:
        if (0 == position_in("auto", text)) {
            *number = RDMUD_AUTO;
            return true;
        }
        __attribute__((fallthrough));
    case RDMUD_PARAM_NUMBER:
        text = read_number(param, text, number);
        return NULL != text && '\0' == *text;
    case RDMUD_PARAM_CHOICE:
        *number = position_in(param->choices, text);
        return *number >= 0;
    case RDMUD_PARAM_SWITCH:
        *number = position_in("0, 1, false, true, no, yes, off, on", text) % 2;
        return *number >= 0;
    case RDMUD_PARAM_RANGE:
        return read_range(param, text, number);
    case RDMUD_PARAM_PORT_LIST:
        *(const char **) param->value = text;
        return rdmud_port_list_valid(text, bad_entry);
    }
    return false;
}

void rdmud_param_read(const rdmud_param_t *params, size_t count, const char *framework)
{
    for (const rdmud_param_t *param = params; param < params + count; param++) {
        const char *text = NULL == param->text ? "" : param->text;
        if (!read_value(param, text)) {
            char allowed[RDMUD_TEXT_SIZE];
            describe_allowed(param, allowed);
            RDMUD_FATAL("bad-value", framework, param->name, text, allowed, framework);
        }
    }
}
