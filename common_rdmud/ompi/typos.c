#include "opal_config.h"

#include "common_rdmud/ompi/typos.h"

#include "common_rdmud/ompi/component_params.h"
#include "common_rdmud/ompi/params.h"

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/base/mca_base_vari.h"
#include "opal/util/argv.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OURS "rdmud"
#define ENVIRONMENT_PREFIX "OMPI_MCA_"

/* The launcher hands its --mca options to the ranks as variables, and that of Open MPI 5 does the
 * same with the files that it reads. */
#if OPAL_MAJOR_VERSION >= 5
#    define IN_ENVIRONMENT "by --mca, in the environment or in a file that mpirun read"
#else
#    define IN_ENVIRONMENT "by --mca or in the environment"
#endif

#define NAME(kind, name, ...) #name,
static const char *const btl_names[] = {RDMUD_PARAMS(NAME) MCA_BTL_RDMUD_PARAMS(NAME) "built_links",
                                        NULL};
static const char *const mtl_names[] = {RDMUD_PARAMS(NAME) MTL_PARAMS(NAME) "built_links", NULL};
static const char *const common_names[] = {RDMUD_PARAMS(NAME) NULL};

/* Open MPI takes each name with its project in front, and without. */
static const struct family {
    const char *project;
    const char *framework;
    const char *const *names;
} families[] = {
    {"opal_", "btl_", btl_names},
    {"ompi_", "mtl_", mtl_names},
    {"opal_", "common_", common_names},
};
static const struct family *const families_end = families + sizeof(families) / sizeof(families[0]);

/* Returns what follows `prefix`, or NULL if the text is NULL or starts otherwise. */
static const char *after(const char *text, const char *prefix)
{
    return NULL != text && 0 == strncmp(text, prefix, strlen(prefix)) ? text + strlen(prefix)
                                                                      : NULL;
}

static bool is_parameter(const char *name)
{
    for (const struct family *family = families; family < families_end; family++) {
        const char *plain = after(name, family->project);
        const char *own = after(after(NULL == plain ? name : plain, family->framework), OURS "_");
        for (const char *const *known = family->names; NULL != own && NULL != *known; known++) {
            if (0 == strcmp(own, *known)) {
                return true;
            }
        }
    }
    return false;
}

/* The edit distance from the first `length` letters of `typed` to `meant`, in which swapping two
 * neighbours is one edit. `meant` is shorter than RDMUD_TYPO_NAME_SIZE. */
static size_t distance(const char *typed, size_t length, const char *meant)
{
    size_t rows[3][RDMUD_TYPO_NAME_SIZE] = {{0}};
    size_t width = strlen(meant);
    for (size_t i = 0; i <= length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        for (size_t j = 0; j <= width; j++) {
            if (0 == i || 0 == j) {
                row[j] = i + j;
                continue;
            }
            row[j] = RDMUD_MIN(above[j], row[j - 1]) + 1;
            row[j] = RDMUD_MIN(row[j], above[j - 1] + (typed[i - 1] != meant[j - 1]));
            if (i > 1 && j > 1 && typed[i - 1] == meant[j - 2] && typed[i - 2] == meant[j - 1]) {
                row[j] = RDMUD_MIN(row[j], rows[(i + 1) % 3][j - 2] + 1);
            }
        }
    }
    return rows[length % 3][width];
}

/* A name in lower case, cut at the word that is most like "rdmud". */
typedef struct parts {
    char text[RDMUD_TYPO_NAME_SIZE];
    size_t header_length;
    size_t edits; /* from that word to "rdmud" */
    const char *tail;
} parts_t;

static void split(const char *name, parts_t *parts)
{
    char *text = parts->text;
    (void) snprintf(text, sizeof(parts->text), "%s", name);
    for (char *letter = text; '\0' != *letter; letter++) {
        *letter =
            (char) (isalnum((unsigned char) *letter) ? tolower((unsigned char) *letter) : '_');
    }
    parts->header_length = 0;
    parts->edits = SIZE_MAX;
    parts->tail = text;
    for (const char *word = text; '\0' != *word; word++) {
        bool is_exact = NULL != after(word, OURS);
        size_t length = is_exact ? strlen(OURS) : strcspn(word, "_");
        bool starts_word = is_exact || word == text || '_' == word[-1];
        size_t edits = starts_word ? distance(word, length, OURS) : SIZE_MAX;
        if (edits < parts->edits) {
            parts->header_length = (size_t) (word - text);
            parts->edits = edits;
            parts->tail = word + length + strspn(word + length, "_");
        }
    }
}

/* The edit distance from a tail to a name, or SIZE_MAX if they are too unlike. A tail that is part
 * of the name, as "include" is of "if_include", gets the largest distance that still counts as
 * alike. */
static size_t unlikeness(const char *tail, const char *name)
{
    size_t length = strlen(tail);
    size_t most = (length + 2) / 3;
    size_t edits = distance(tail, length, name);
    if (edits <= most) {
        return edits;
    }
    return length > 3 && NULL != strstr(name, tail) ? most : SIZE_MAX;
}

bool rdmud_is_typo(const char *name, char likely[RDMUD_TYPO_NAME_SIZE])
{
    parts_t parts;
    split(name, &parts);
    likely[0] = '\0';
    if (parts.edits > 2 || is_parameter(name)) {
        return false;
    }
    /* The nearest name wins, and then the nearest prefix under which it exists. */
    size_t best = SIZE_MAX;
    for (const struct family *family = families; family < families_end; family++) {
        size_t head_edits = distance(parts.text, parts.header_length, family->framework);
        for (const char *const *known = family->names; NULL != *known; known++) {
            size_t edits = unlikeness(parts.tail, *known);
            if (SIZE_MAX != edits && edits * RDMUD_TYPO_NAME_SIZE + head_edits < best) {
                best = edits * RDMUD_TYPO_NAME_SIZE + head_edits;
                (void) snprintf(likely, RDMUD_TYPO_NAME_SIZE, "%s" OURS "_%s", family->framework,
                                *known);
            }
        }
    }
    /* "rdma" is two edits away and is in many of Open MPI's own names, so at that distance all the
     * rest must be right. */
    return parts.edits < 2 || 0 == best;
}

/* Lists the parameter files that Open MPI has read: the usual ones, those of -am and --tune, and
 * the site's override file. The caller frees the list with opal_argv_free. */
static char **list_files(void)
{
    static const char *const variables[] = {"param_files", "param_file_prefix", "envar_file_prefix",
                                            "override_param_file"};
    char **files = NULL;
    for (size_t i = 0; i < sizeof(variables) / sizeof(variables[0]); i++) {
        const char **value = NULL;
        (void) mca_base_var_get_value(mca_base_var_find("opal", "mca", "base", variables[i]),
                                      (void *) &value, NULL, NULL);
        char *list = NULL == value || NULL == *value ? NULL : strdup(*value);
        if (NULL != list && 0 == i && 0 == strcmp(list, "none")) {
            free(list);
            break;
        }
        for (char *rest = list, *file; NULL != (file = strsep(&rest, ",:"));) {
            (void) opal_argv_append_nosize(&files, file);
        }
        free(list);
    }
    return files;
}

static void describe(FILE *lines, const char *name, const char *place, const char *file,
                     const char *prefix, const char *likely)
{
    (void) fprintf(lines, "\n  Setting:  %s\n  Set:      %s%s", name, place, file);
    if ('\0' != likely[0]) {
        (void) fprintf(lines, "\n  Did you mean %s%s?", prefix, likely);
    }
    (void) fputc('\n', lines);
}

static bool is_among(opal_list_t *values, const char *name)
{
    mca_base_var_file_value_t *value;
    OPAL_LIST_FOREACH(value, values, mca_base_var_file_value_t)
    {
        if (0 == strcmp(name, value->mbvfv_var)) {
            return true;
        }
    }
    return false;
}

/* A variable that is also among the files' values may be the launcher's copy of that one. */
static void describe_variable(FILE *lines, const char *variable, opal_list_t *file_values)
{
    const size_t prefix_length = strlen(ENVIRONMENT_PREFIX);
    char whole[RDMUD_TYPO_NAME_SIZE];
    char likely[RDMUD_TYPO_NAME_SIZE];
    (void) snprintf(whole, sizeof(whole), "%.*s", (int) strcspn(variable, "="), variable);
    if (0 != strncasecmp(whole, ENVIRONMENT_PREFIX, prefix_length)) {
        return;
    }
    const char *name = whole + prefix_length;
    bool is_typo = NULL == after(name, "SOURCE_") && rdmud_is_typo(name, likely);
    if (NULL != after(whole, ENVIRONMENT_PREFIX)) {
        if (is_typo && !is_among(file_values, name)) {
            describe(lines, name, IN_ENVIRONMENT, "", "", likely);
        }
    } else if (is_typo || is_parameter(name)) {
        describe(lines, whole, "in the environment", "", ENVIRONMENT_PREFIX,
                 is_typo ? likely : name);
    }
}

char *rdmud_typos_describe(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *lines = open_memstream(&text, &length);
    if (NULL == lines) {
        return NULL;
    }
    /* Open MPI does not export the values that it read from the files, so they are parsed again. */
    opal_list_t values;
    OBJ_CONSTRUCT(&values, opal_list_t);
    char **files = list_files();
    for (char **file = files; NULL != file && NULL != *file; file++) {
        (void) mca_base_parse_paramfile(*file, &values);
    }
    mca_base_var_file_value_t *value;
    OPAL_LIST_FOREACH(value, &values, mca_base_var_file_value_t)
    {
        char likely[RDMUD_TYPO_NAME_SIZE];
        if (rdmud_is_typo(value->mbvfv_var, likely)) {
            describe(lines, value->mbvfv_var, "in ", value->mbvfv_file, "", likely);
        }
    }
    for (char **variable = environ; NULL != *variable; variable++) {
        describe_variable(lines, *variable, &values);
    }
    OPAL_LIST_DESTRUCT(&values);
    opal_argv_free(files);
    if (0 != fclose(lines) || 0 == length) {
        free(text);
        return NULL;
    }
    text[length - 1] = '\0'; /* The caller ends the last line. */
    return text;
}
