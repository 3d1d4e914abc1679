#include "link/discovery/port_list.h"

#include "link/address.h"
#include "link/text.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS ", \t\r\n"
#define DIGITS "0123456789"

typedef enum entry_kind {
    ENTRY_MALFORMED,
    ENTRY_NAME,
    ENTRY_BLOCK,
} entry_kind_t;

typedef struct entry {
    entry_kind_t kind;
    char text[RDMUD_TEXT_SIZE];
    uint8_t host[RDMUD_HOST_SIZE]; /* set only for an address block */
    unsigned prefix_bits;
} entry_t;

static bool is_short_number(const char *text)
{
    size_t length = strlen(text);
    return length >= 1 && length <= 3 && length == strspn(text, DIGITS);
}

/* Parses ADDRESS/BITS, or a plain address, which matches only itself. */
static bool parse_block(entry_t *entry)
{
    char address[RDMUD_TEXT_SIZE];
    const char *slash = strchrnul(entry->text, '/');
    rdmud_text_set(address, "%.*s", (int) (slash - entry->text), entry->text);

    struct in_addr ipv4;
    unsigned implied_bits = 0;
    if (1 == inet_pton(AF_INET, address, &ipv4)) {
        rdmud_host_from_ipv4(entry->host, &ipv4);
        implied_bits = RDMUD_IPV4_OFFSET_BITS;
    } else if (1 != inet_pton(AF_INET6, address, entry->host)) {
        return false;
    }
    if ('\0' == *slash) {
        entry->prefix_bits = RDMUD_HOST_BITS;
        return true;
    }
    if (!is_short_number(slash + 1)) {
        return false;
    }
    entry->prefix_bits = implied_bits + (unsigned) strtoul(slash + 1, NULL, 10);
    return entry->prefix_bits <= RDMUD_HOST_BITS;
}

/* Accepts NAME or NAME:NUMBER. Text made only of digits and dots is a mistyped address, not a
 * name. */
static bool is_name(const char *text)
{
    size_t length = strcspn(text, ":");
    if (strlen(text) >= RDMUD_PORT_NAME_SIZE || NULL != strpbrk(text, "/;*?\"'")
        || length == strspn(text, DIGITS ".")) {
        return false;
    }
    return '\0' == text[length] || is_short_number(text + length + 1);
}

/* Parses the entry at `*cursor` and moves past it. Returns false at the end of the list. */
static bool next_entry(const char **cursor, entry_t *entry)
{
    if (NULL == *cursor) {
        return false;
    }
    const char *start = *cursor + strspn(*cursor, SEPARATORS);
    size_t length = strcspn(start, SEPARATORS);
    if (0 == length) {
        return false;
    }
    *cursor = start + length;
    rdmud_text_set(entry->text, "%.*s", (int) length, start);
    if (parse_block(entry)) {
        entry->kind = ENTRY_BLOCK;
    } else {
        entry->kind = is_name(entry->text) ? ENTRY_NAME : ENTRY_MALFORMED;
    }
    return true;
}

static bool spells(const entry_t *entry, const char *name)
{
    return NULL != name && 0 == strcasecmp(entry->text, name);
}

static bool entry_names(const entry_t *entry, const rdmud_port_identity_t *identity)
{
    if (ENTRY_BLOCK == entry->kind) {
        return NULL != identity->host
               && rdmud_host_is_ipv4(entry->host) == rdmud_host_is_ipv4(identity->host)
               && rdmud_hosts_share_prefix(entry->host, identity->host, entry->prefix_bits);
    }
    return ENTRY_NAME == entry->kind
           && (spells(entry, identity->device) || spells(entry, identity->port)
               || spells(entry, identity->interface));
}

bool rdmud_port_list_valid(const char *list, char bad_entry[RDMUD_TEXT_SIZE])
{
    entry_t entry;
    bad_entry[0] = '\0';
    while (next_entry(&list, &entry)) {
        if (ENTRY_MALFORMED == entry.kind) {
            rdmud_text_set(bad_entry, "%s", entry.text);
            return false;
        }
    }
    return true;
}

bool rdmud_port_list_names(const char *list, const rdmud_port_identity_t *identity)
{
    entry_t entry;
    while (next_entry(&list, &entry)) {
        if (entry_names(&entry, identity)) {
            return true;
        }
    }
    return false;
}

bool rdmud_port_lists_select(const rdmud_link_settings_t *settings,
                             const rdmud_port_identity_t *identity)
{
    const char *include = settings->include;
    bool all = NULL == include || '\0' == include[strspn(include, SEPARATORS)];
    return (all || rdmud_port_list_names(include, identity))
           && !rdmud_port_list_names(settings->exclude, identity);
}
