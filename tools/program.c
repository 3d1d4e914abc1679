#include "rdmud_build.h"

#include "tools/program.h"

#include "tools/settings.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const rdmud_built_links[] = {
#if RDMUD_HAVE_VERBS
    "verbs",
#endif
#if RDMUD_HAVE_RDMACM
    "iwarp",
#endif
    "udp", NULL};

static const rdmud_flag_t *find_flag(const rdmud_flag_t *flags, const char *word)
{
    size_t length = strcspn(word, "=");
    for (; NULL != flags->name; flags++) {
        if (length == strlen(flags->name) && 0 == memcmp(flags->name, word, length)) {
            return flags;
        }
    }
    return NULL;
}

static void set_number(const rdmud_flag_t *flag, const char *value, char *error)
{
    char *end = NULL;
    double number = strtod(value, &end);
    if (end != value && '\0' == *end && number >= flag->least && number <= flag->most) {
        *flag->number = number;
    } else {
        snprintf(error, RDMUD_TEXT_SIZE, "%s cannot be \"%.80s\"; allowed: a number from %g to %g",
                 flag->name, value, flag->least, flag->most);
    }
}

/* Returns how many words the flag took. */
static int apply(const rdmud_flag_t *flag, char **words, char *error)
{
    const char *equals = strchr(words[0], '=');
    if (NULL != flag->is_given) {
        *flag->is_given = NULL == equals;
        if (NULL != equals) {
            snprintf(error, RDMUD_TEXT_SIZE, "%s takes no value", flag->name);
        }
        return 1;
    }
    if (NULL == equals && (NULL == words[1] || 0 == strncmp(words[1], "--", 2))) {
        snprintf(error, RDMUD_TEXT_SIZE, "%s needs a value", flag->name);
        return 1;
    }
    const char *value = NULL == equals ? words[1] : equals + 1;
    if (NULL != flag->number) {
        set_number(flag, value, error);
    } else {
        rdmud_settings_override(flag->parameter, value);
    }
    return NULL == equals ? 2 : 1;
}

void rdmud_command_read(rdmud_command_t *command, char **argv, const rdmud_flag_t *own)
{
    *command = (rdmud_command_t){.error = ""};
    const rdmud_flag_t common[] = {{"--help", .is_given = &command->wants_help},
                                   {"-h", .is_given = &command->wants_help},
                                   {"--version", .is_given = &command->wants_version},
                                   {"--link", .parameter = "link"},
                                   {"--if-include", .parameter = "if_include"},
                                   {"--if-exclude", .parameter = "if_exclude"},
                                   {0}};
    for (char **word = argv + 1; NULL != *word;) {
        char later_error[RDMUD_TEXT_SIZE];
        char *error = '\0' == command->error[0] ? command->error : later_error;
        const rdmud_flag_t *flag = find_flag(own, *word);
        flag = NULL == flag ? find_flag(common, *word) : flag;
        if (NULL == flag) {
            snprintf(error, RDMUD_TEXT_SIZE, "\"%.80s\" is not an option; --help lists them",
                     *word);
        }
        word += NULL == flag ? 1 : apply(flag, word, error);
    }
}

void rdmud_command_answer(const rdmud_command_t *command, const char *program, const char *head,
                          const char *tail)
{
    if (command->wants_help) {
        printf("%s"
               "  --link LINK         auto, verbs or udp\n"
               "  --if-include LIST   use only these devices, ports, interfaces or CIDR blocks\n"
               "  --if-exclude LIST   do not use these\n"
               "  --version           print the version and the links that are built in\n"
               "  -h, --help          print this\n"
               "\n%s",
               head, tail);
        return;
    }
    printf("%s %s\nlinks:", program, RDMUD_VERSION);
    for (const char *const *link = rdmud_built_links; NULL != *link; link++) {
        printf(" %s", *link);
    }
    printf("\n");
}

void *rdmud_allocate(size_t count, size_t size)
{
    void *memory = calloc(RDMUD_MAX(count, 1), size);
    if (NULL == memory) {
        errx(RDMUD_EXIT_MISUSE, "out of memory");
    }
    return memory;
}

int rdmud_exit_status(int status)
{
    if (0 != fflush(stdout) || ferror(stdout)) {
        warn("cannot write the output");
        return RDMUD_EXIT_MISUSE;
    }
    return status;
}
