#include "common_rdmud/ompi/param.h"

#include "common_rdmud/diagnostics/messages.h"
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
    case RDMUD_PARAM_LONG_NUMBER:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "%sa number from %lld to %lld",
                        RDMUD_PARAM_NUMBER_OR_AUTO == param->kind ? "auto, or " : "", param->least,
                        param->most);
        break;
    case RDMUD_PARAM_TIME:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "a whole number from %lld to %lld, without a unit",
                        param->least, param->most);
        break;
    case RDMUD_PARAM_LEVEL:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "yes, no, or a number from %lld to %lld",
                        param->least, param->most);
        break;
    case RDMUD_PARAM_CHOICE:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "%s", param->choices);
        break;
    case RDMUD_PARAM_SWITCH:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "0 or 1");
        break;
    case RDMUD_PARAM_RANGE:
        (void) snprintf(text, RDMUD_TEXT_SIZE, "LOW-HIGH, both from %lld to %lld, or nothing",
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
    /* MCA_BASE_VAR_FLAG_DWG deregisters the variable when its component is unloaded, which is also
     * when its storage disappears. */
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

/* 0 or 1, or -1 if the text is no word for either. */
static int read_switch(const char *text)
{
    return position_in("0, 1, false, true, no, yes, off, on", text) % 2;
}

/* The factor for a letter such as k, or 1 for any other character. */
static long long factor_of(char letter)
{
    static const char letters[] = "kmgt";
    const char *found = '\0' == letter ? NULL : strchr(letters, tolower((unsigned char) letter));
    return NULL == found ? 1 : 1LL << 10 * (found - letters + 1);
}

/* Returns what follows a unit such as k, KB, KiB or bytes, or `text` if there is none. */
static const char *read_unit(const char *text, long long *factor)
{
    static const char *const endings[] = {"bytes", "byte", "b"};
    *factor = factor_of(*text);
    if (1 != *factor) {
        text += 'i' == tolower((unsigned char) text[1]) ? 2 : 1;
    }
    for (size_t i = 0; i < sizeof(endings) / sizeof(endings[0]); i++) {
        if (0 == strncasecmp(text, endings[i], strlen(endings[i]))) {
            return text + strlen(endings[i]);
        }
    }
    return text;
}

/* `factor` times the fraction that has these decimals, rounded down. strtod is of no use here,
 * because it follows the program's locale. */
static long long part_of(long long factor, const char *decimals, size_t count)
{
    long long part = 0;
    while (count-- > 0) {
        part = (part + factor * (decimals[count] - '0')) / 10;
    }
    return part;
}

/* Returns what follows the number and any spaces, or NULL if there is none within the limits.
 * A fraction needs a factor, since "1.024" may mean a thousand and twenty-four. */
static const char *read_number(const rdmud_param_t *param, const char *text, long long *value)
{
    text = skip_spaces(text);
    bool is_hex = 0 == strncasecmp(text, "0x", 2);
    char *end = NULL;
    errno = 0;
    long long whole = strtoll(text, &end, is_hex ? 16 : 10);
    bool is_time = RDMUD_PARAM_TIME == param->kind;
    bool has_point = '.' == *end && !is_hex && !is_time && '-' != *text;
    size_t decimals = has_point ? strspn(end + 1, "0123456789") : 0;
    if (0 != errno || (end == text && 0 == decimals)) {
        return NULL;
    }
    const char *rest = 0 == decimals ? end : end + 1 + decimals;
    long long factor = factor_of(*rest);
    rest = is_time ? rest + (1 != factor) : read_unit(skip_spaces(rest), &factor);
    if (__builtin_mul_overflow(whole, factor, value)) {
        return NULL;
    }
    *value += part_of(factor, end + 1, decimals);
    /* 0 often means that there is no limit, so a fraction must not be rounded to it. */
    if (0 != decimals && (1 == factor || 0 == *value)) {
        return NULL;
    }
    return *value < param->least || *value > param->most ? NULL : skip_spaces(rest);
}

static bool store_number(const rdmud_param_t *param, const char *text)
{
    long long number = 0;
    const char *rest = read_number(param, text, &number);
    if (RDMUD_PARAM_LONG_NUMBER == param->kind) {
        *(long long *) param->value = number;
    } else {
        *(int *) param->value = (int) number;
    }
    return NULL != rest && '\0' == *rest;
}

static bool read_range(const rdmud_param_t *param, const char *text, int range[2])
{
    long long low = 0;
    const char *rest = '\0' == *text ? text : read_number(param, text, &low);
    long long high = low;
    if (NULL != rest && '-' == *rest) {
        rest = read_number(param, rest + 1, &high);
    }
    range[0] = (int) low;
    range[1] = (int) high;
    return NULL != rest && '\0' == *rest && low <= high;
}

static bool read_value(const rdmud_param_t *param, const char *text)
{
    int *number = param->value;
    char bad_entry[RDMUD_TEXT_SIZE];
    switch (param->kind) {
    case RDMUD_PARAM_NUMBER:
    case RDMUD_PARAM_LONG_NUMBER:
    case RDMUD_PARAM_TIME:
        return store_number(param, text);
    case RDMUD_PARAM_NUMBER_OR_AUTO:
        *number = RDMUD_AUTO;
        return 0 == position_in("auto", text) || store_number(param, text);
    case RDMUD_PARAM_LEVEL:
        *number = read_switch(text);
        return *number >= 0 || store_number(param, text);
    case RDMUD_PARAM_CHOICE:
        *number = position_in(param->choices, text);
        return *number >= 0;
    case RDMUD_PARAM_SWITCH:
        *number = read_switch(text);
        return *number >= 0;
    case RDMUD_PARAM_RANGE:
        return read_range(param, text, number);
    case RDMUD_PARAM_PORT_LIST:
        *(const char **) param->value = text;
        return rdmud_port_list_valid(text, bad_entry);
    }
    return false;
}

/* Open MPI leaves a file's quotes and carriage returns in the value. A text that has none is not
 * written to, so an initial value may be a constant. */
static char *trim(char *text)
{
    const char *start = text;
    const char *end = text + strlen(text);
    while (start < end) {
        if (isspace((unsigned char) *start)) {
            start++;
        } else if (isspace((unsigned char) end[-1])) {
            end--;
        } else if (end - start >= 2 && *start == end[-1] && ('"' == *start || '\'' == *start)) {
            start++;
            end--;
        } else {
            break;
        }
    }
    if (start != text || '\0' != *end) {
        memmove(text, start, (size_t) (end - start));
        text[end - start] = '\0';
    }
    return text;
}

void rdmud_param_read(const rdmud_param_t *params, size_t count, const char *framework)
{
    for (const rdmud_param_t *param = params; param < params + count; param++) {
        const char *text = NULL == param->text ? "" : trim(param->text);
        if (!read_value(param, text)) {
            char allowed[RDMUD_TEXT_SIZE];
            describe_allowed(param, allowed);
            RDMUD_FATAL("bad-value", framework, param->name, text, allowed, framework);
        }
    }
}
