/* The manual page lists the keys. Every one is always present; what is unknown is null. */
#include "rdmud_build.h"

#include "tools/info.h"
#include "tools/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The length of the well-formed UTF-8 character at `text`, or 0. */
static int character_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0x80) {
        return 1;
    }
    if (text[0] < 0xc0 || text[0] > 0xf4) {
        return 0;
    }
    int length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t code = text[0] & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (0x80 != (text[i] & 0xc0)) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

static void print_string(const char *string)
{
    putchar('"');
    for (const unsigned char *text = (const unsigned char *) string; '\0' != *text;) {
        int length = character_length(text);
        if (0 == length || *text < ' ' || '"' == *text || '\\' == *text) {
            printf("\\u%04x", 0 == length ? 0xfffd : *text);
        } else {
            fwrite(text, 1, length, stdout);
        }
        text += RDMUD_MAX(length, 1);
    }
    putchar('"');
}

/* `lead` is the JSON before the value. */
static void print_text(const char *lead, const char *text)
{
    printf("%s", lead);
    if ('\0' == text[0]) {
        printf("null");
    } else {
        print_string(text);
    }
}

static void print_number(const char *lead, size_t number, size_t unknown)
{
    if (unknown == number) {
        printf("%snull", lead);
    } else {
        printf("%s%zu", lead, number);
    }
}

static void print_probed(const rdmud_finding_t *finding)
{
    char words[sizeof(finding->probed)];
    memcpy(words, finding->probed, sizeof(words));
    printf(",\n     \"probed\": {");
    const char *lead = "";
    for (char *rest = words; NULL != rest;) {
        char *value = strsep(&rest, " ");
        const char *key = strsep(&value, "=");
        if (NULL != value) {
            char *end = NULL;
            unsigned long number = strtoul(value, &end, 0);
            printf("%s", lead);
            print_string(key);
            if (end != value && '\0' == *end && '-' != value[0]) {
                print_number(": ", number, SIZE_MAX);
            } else {
                print_text(": ", value);
            }
            lead = ", ";
        }
    }
    printf("}");
}

static void print_finding(const rdmud_finding_t *finding)
{
    const rdmud_port_t *port = &finding->port;
    char address[RDMUD_TEXT_SIZE];
    rdmud_port_print_address(port, address);
    print_text("\n    {\"name\": ", port->name);
    print_text(", \"state\": ", rdmud_standing_name(finding->standing));
    print_text(", \"fabric\": ", rdmud_fabric_name(port));
    print_text(", \"interface\": ", port->interface);
    print_text(",\n     \"address\": ", address);
    print_number(", \"mtu\": ", port->address.mtu, 0);
    print_number(", \"megabits\": ", port->megabits, 0);
    print_text(",\n     \"why_not\": ", port->why_not);
    print_probed(finding);
    printf("}");
}

static void print_host(const char *host, const rdmud_survey_t *survey)
{
    print_text("\n  \"version\": ", RDMUD_VERSION);
    printf(",\n  \"links\": [");
    for (int i = 0; NULL != rdmud_built_links[i]; i++) {
        print_text(0 == i ? "" : ", ", rdmud_built_links[i]);
    }
    print_text("],\n  \"host\": ", host);
    print_text(",\n  \"settings\": {\"link\": ", rdmud_params_link_name(survey->params));
    print_text(", \"if_include\": ", survey->params->if_include);
    print_text(", \"if_exclude\": ", survey->params->if_exclude);
    print_number("},\n  \"memlock\": ", survey->memlock, SIZE_MAX);
    print_text(",\n  \"chosen_link\": ", 0 == survey->chosen_count ? ""
                                         : survey->uses_adapter    ? "verbs"
                                                                   : "udp");
    print_text(",\n  \"why_no_verbs\": ", survey->why_no_verbs);
    print_text(",\n  \"why_no_udp\": ", survey->why_no_udp);
}

void rdmud_info_print_json(const char *host, const rdmud_survey_t *survey,
                           const rdmud_advice_t *advice)
{
    printf("{");
    print_host(host, survey);
    printf(",\n  \"ports\": [");
    for (int i = 0; i < survey->count; i++) {
        printf("%s", 0 == i ? "" : ",");
        print_finding(&survey->findings[i]);
    }
    printf("\n  ],\n  \"advice\": [");
    for (int i = 0; i < advice->count; i++) {
        printf("%s", 0 == i ? "" : ",");
        print_text("\n    {\"topic\": ", advice->tips[i].topic);
        print_text(", \"text\": ", advice->tips[i].text);
        printf(", \"kind\": \"%s\"}", advice->tips[i].is_fault ? "fault" : "tuning");
    }
    printf("\n  ]\n}\n");
}

void rdmud_info_print_json_error(const char *error)
{
    print_text("{\"error\": ", error);
    printf("}\n");
}
