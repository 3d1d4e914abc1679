/* The values and names of parameters, and lists of ports and of components. The input is one text,
 * which each parameter of the three tables is given in turn. */
#include "tests/fuzz/fuzz.h"

#include "btl_rdmud/btl_rdmud.h"
#include "common_rdmud/ompi/selection.h"
#include "common_rdmud/ompi/typos.h"
#include "link/discovery/port_list.h"
#include "mtl_rdmud/mtl_rdmud.h"

#include <stdio.h>

static rdmud_params_t shared;
static mca_btl_rdmud_params_t of_btl;
static mtl_params_t of_mtl;
#define SHARED_ENTRY(...) RDMUD_PARAM_ENTRY(shared, __VA_ARGS__)
#define BTL_ENTRY(...) RDMUD_PARAM_ENTRY(of_btl, __VA_ARGS__)
#define MTL_ENTRY(...) RDMUD_PARAM_ENTRY(of_mtl, __VA_ARGS__)
static rdmud_param_t table[] = {RDMUD_PARAMS(SHARED_ENTRY) MCA_BTL_RDMUD_PARAMS(BTL_ENTRY)
                                    MTL_PARAMS(MTL_ENTRY)};
static rdmud_param_t *const table_end = table + sizeof(table) / sizeof(table[0]);

static void read_one(void *param)
{
    rdmud_param_read(param, 1, "btl");
}

static bool accepts(rdmud_param_t *param, char *text)
{
    param->text = text;
    const char *topic = fuzz_catch_fatal(read_one, param);
    FUZZ_CHECK(NULL == topic || 0 == strcmp(topic, "bad-value"));
    return NULL == topic;
}

static bool is_within(const rdmud_param_t *param, long long value)
{
    return value >= param->least && value <= param->most;
}

static void check_number(const rdmud_param_t *param, const char *text, bool is_accepted)
{
    long long value = RDMUD_PARAM_LONG_NUMBER == param->kind ? *(const long long *) param->value
                                                             : *(const int *) param->value;
    if (is_accepted && !is_within(param, value)) {
        FUZZ_CHECK(RDMUD_PARAM_NUMBER_OR_AUTO == param->kind && RDMUD_AUTO == value);
        FUZZ_CHECK(NULL != strcasestr(text, "auto"));
    }
    if ('\0' != text[0] && '\0' == text[strspn(text, "0123456789")]) {
        long long plain = strtoll(text, NULL, 10);
        FUZZ_CHECK(is_accepted == is_within(param, plain) && (!is_accepted || plain == value));
    }
    /* A long double holds such a short fraction closely enough to be rounded down alike. */
    char *unit = NULL;
    long double scaled = 1024 * strtold(text, &unit);
    if (RDMUD_PARAM_TIME != param->kind && strlen(text) < 12 && 0 == strcmp(unit, "KB")
        && text + strspn(text, "0123456789.") == unit && unit != text && '.' != unit[-1]
        && scaled >= 1) {
        FUZZ_CHECK(is_accepted == is_within(param, (long long) scaled));
        FUZZ_CHECK(!is_accepted || (long long) scaled == value);
    }
}

/* Reading takes spaces and quotes off the ends of the text. */
static void check_value(rdmud_param_t *param, const char *typed)
{
    char *text = strdup(typed);
    const int *value = param->value;
    bool is_accepted = accepts(param, text);
    FUZZ_CHECK(NULL != strstr(typed, text));
    if (0 != param->most && RDMUD_PARAM_RANGE != param->kind) {
        check_number(param, text, is_accepted);
    } else if (is_accepted && RDMUD_PARAM_SWITCH == param->kind) {
        FUZZ_CHECK(0 == *value || 1 == *value);
    } else if (is_accepted && RDMUD_PARAM_RANGE == param->kind) {
        FUZZ_CHECK(value[0] <= value[1]);
        FUZZ_CHECK(0 == value[1] || (is_within(param, value[0]) && is_within(param, value[1])));
    } else if (is_accepted && RDMUD_PARAM_CHOICE == param->kind) {
        const char *choice = param->choices;
        for (int i = 0; i < *value; i++) {
            choice = strchr(choice, ' ');
            FUZZ_CHECK(NULL != choice++);
        }
        FUZZ_CHECK(0 == strncasecmp(choice, text, strcspn(choice, ",")));
    }
    free(text);
}

/* The name that is offered in the place of a typo must be a real one. */
static void check_name(const char *name)
{
    char likely[RDMUD_TYPO_NAME_SIZE];
    char unused[RDMUD_TYPO_NAME_SIZE];
    if (rdmud_is_typo(name, likely) && '\0' != likely[0]) {
        FUZZ_CHECK(NULL != strstr(likely, "_rdmud_") && !rdmud_is_typo(likely, unused));
    }
}

/* A list is valid if all of its entries are, and names a port if any of them does. */
static void check_list(const char *list, const rdmud_port_identity_t *identity)
{
    char bad_entry[RDMUD_TEXT_SIZE];
    bool are_all_valid = true;
    bool is_named = false;
    char *copy = strdup(list);
    for (char *rest = copy, *entry; NULL != (entry = strsep(&rest, ","));) {
        are_all_valid &= rdmud_port_list_valid(entry, bad_entry);
        is_named |= rdmud_port_list_names(entry, identity);
    }
    free(copy);
    FUZZ_CHECK(are_all_valid == rdmud_port_list_valid(list, bad_entry));
    FUZZ_CHECK(are_all_valid == ('\0' == bad_entry[0]));
    FUZZ_CHECK(is_named == rdmud_port_list_names(list, identity));
    FUZZ_CHECK(is_named
               != rdmud_port_lists_select(&(rdmud_link_settings_t){.exclude = list}, identity));
    FUZZ_CHECK(rdmud_port_lists_select(&(rdmud_link_settings_t){.include = list}, identity)
               == (is_named || '\0' == list[strspn(list, ", \t\r\n")]));
}

void fuzz_one(fuzz_input_t *input)
{
    static const uint8_t ipv4[16] = {[10] = 0xff, 0xff, 10, 1, 2, 3};
    static const uint8_t ipv6[16] = {0xfd, [15] = 1};
    char *text = strndup((const char *) input->data, input->size);
    for (rdmud_param_t *param = table; param < table_end; param++) {
        check_value(param, text);
    }
    check_name(text);
    check_list(text, &(rdmud_port_identity_t){"mlx5_0", "mlx5_0:1", "eth0", ipv4});
    check_list(text, &(rdmud_port_identity_t){.interface = "ib0", .host = ipv6});
    check_list(text, &(rdmud_port_identity_t){.device = "hfi1_0"});
    FUZZ_CHECK(!rdmud_is_named_in(text) || NULL != strstr(text, "rdmud"));
    free(text);
}

void fuzz_make_seeds(void)
{
    static const char *const texts[] = {
        "1",
        "4m",
        "off",
        "auto",
        "0x7ff",
        "manual",
        "5000-6k",
        "rdmud,self",
        "10.1.0.0/16",
        " 2147483647 ",
        "mlx5_0:1,eth0",
        "fd00::1/64, ib0",
        "1.5KB",
        "'8 GiB'\r",
        "btl_rdmud_if_incude",
        "MTL_rmdud_mtu",
    };
    for (size_t i = 0; i < sizeof(texts) / sizeof(texts[0]); i++) {
        fuzz_add_seed(texts[i], strlen(texts[i]));
    }
}
