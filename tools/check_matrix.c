#include "tools/check.h"
#include "tools/prose.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_HOSTS_IN_FIGURES = 10,
    WIDEST_MAP = 64,
    RULER_STEP = 8,
};

typedef enum figure {
    LATENCY,
    BANDWIDTH,
    LOSS,
    FIGURE_COUNT,
} figure_t;

static const char *const titles[FIGURE_COUNT] = {"Latency (us)", "Bandwidth (Gbit/s)", "Loss (%)"};

static const struct {
    char letter;
    const char *meaning;
} marks[RDMUD_VERDICT_COUNT] = {
    [RDMUD_VERDICT_GOOD] = {'.', "good"},
    [RDMUD_VERDICT_UNMEASURED] = {'?', "no way back"},
    [RDMUD_VERDICT_SLOW] = {'S', "slow"},
    [RDMUD_VERDICT_LOSSY] = {'L', "loss"},
    [RDMUD_VERDICT_BLACK_HOLE] = {'M', "MTU black hole"},
    [RDMUD_VERDICT_UNSTEADY] = {'U', "unsteady"},
    [RDMUD_VERDICT_ONE_WAY] = {'D', "this direction blocked"},
    [RDMUD_VERDICT_BLOCKED] = {'X', "blocked both ways"},
    [RDMUD_VERDICT_NO_PATH] = {'N', "no path"},
};

typedef struct sheet {
    const rdmud_judge_t *judge;
    int host_count;
    int name_width;
    bool is_marked[RDMUD_VERDICT_COUNT];
} sheet_t;

static double figure_of(const rdmud_path_t *path, figure_t figure)
{
    return LATENCY == figure     ? path->microseconds
           : BANDWIDTH == figure ? path->gigabits
                                 : rdmud_path_loss_percent(path);
}

static int decimals_for(double value)
{
    return 0 == value || value >= 100 ? 0 : value >= 10 ? 1 : value >= 0.1 ? 2 : 3;
}

static char mark(sheet_t *sheet, rdmud_verdict_t verdict)
{
    sheet->is_marked[verdict] = true;
    return marks[verdict].letter;
}

static void print_row_head(const sheet_t *sheet, int host)
{
    printf("%4d %-*s ", host, sheet->name_width, sheet->judge->cluster->hosts[host].name);
}

/* The figure comes from the best suited path, but the letter gives the worst verdict of all
 * paths. */
static void print_cell(sheet_t *sheet, int host, int peer, figure_t figure)
{
    rdmud_paths_t paths = rdmud_paths_to(&sheet->judge->cluster->paths[host], peer);
    const rdmud_path_t *path = paths.items;
    const rdmud_path_t *end = paths.items + paths.count;
    while (path < end && path->is_second_best) {
        path++;
    }
    if (path < end && path->measured) {
        printf("%7.*f", decimals_for(figure_of(path, figure)), figure_of(path, figure));
    } else {
        printf("%7s", host == peer ? "" : "-");
    }
    rdmud_verdict_t verdict =
        host == peer ? RDMUD_VERDICT_GOOD : rdmud_judge_hosts(sheet->judge, host, peer);
    putchar(RDMUD_VERDICT_GOOD == verdict ? ' ' : mark(sheet, verdict));
}

static void print_figures(sheet_t *sheet, figure_t figure)
{
    printf("\n%s, from row to column\n%*s", titles[figure], sheet->name_width + 5, "");
    for (int peer = 0; peer < sheet->host_count; peer++) {
        printf("%8d", peer);
    }
    printf("\n");
    for (int host = 0; host < sheet->host_count; host++) {
        print_row_head(sheet, host);
        for (int peer = 0; peer < sheet->host_count; peer++) {
            print_cell(sheet, host, peer, figure);
        }
        printf("\n");
    }
}

static char mark_block(sheet_t *sheet, int row, int column, int side)
{
    rdmud_verdict_t worst = RDMUD_VERDICT_GOOD;
    for (int host = row; host < RDMUD_MIN(row + side, sheet->host_count); host++) {
        for (int peer = column; peer < RDMUD_MIN(column + side, sheet->host_count); peer++) {
            rdmud_verdict_t verdict =
                host == peer ? worst : rdmud_judge_hosts(sheet->judge, host, peer);
            worst = RDMUD_MAX(worst, verdict);
        }
    }
    return 1 == side && row == column ? ' ' : mark(sheet, worst);
}

static void print_map(sheet_t *sheet)
{
    int side = (sheet->host_count + WIDEST_MAP - 1) / WIDEST_MAP;
    printf("\nVerdicts, from row to column");
    if (side > 1) {
        printf("; each is the worst among %d by %d hosts", side, side);
    }
    printf("\n%*s", sheet->name_width + 6, "");
    for (int column = 0; column < sheet->host_count; column += RULER_STEP * side) {
        printf("%-*d", RULER_STEP, column);
    }
    printf("\n");
    for (int row = 0; row < sheet->host_count; row += side) {
        print_row_head(sheet, row);
        for (int column = 0; column < sheet->host_count; column += side) {
            putchar(mark_block(sheet, row, column, side));
        }
        printf("\n");
    }
}

static void print_legend(const sheet_t *sheet)
{
    char legend[RDMUD_TEXT_SIZE] = "";
    for (int verdict = 0; verdict < RDMUD_VERDICT_COUNT; verdict++) {
        size_t used = strlen(legend);
        if (sheet->is_marked[verdict]) {
            snprintf(legend + used, sizeof(legend) - used, "%s%c = %s", 0 == used ? "" : ", ",
                     marks[verdict].letter, marks[verdict].meaning);
        }
    }
    if ('\0' != legend[0]) {
        rdmud_print_wrapped("     ", legend);
    }
}

static void print_range(const rdmud_cluster_t *cluster, figure_t figure)
{
    double low = 0;
    double high = 0;
    double sum = 0;
    double count = 0;
    for (int host = 0; host < cluster->host_count; host++) {
        const rdmud_paths_t *paths = &cluster->paths[host];
        for (const rdmud_path_t *path = paths->items; path < paths->items + paths->count; path++) {
            if (path->measured) {
                double value = figure_of(path, figure);
                low = 0 == count++ ? value : RDMUD_MIN(low, value);
                high = RDMUD_MAX(high, value);
                sum += value;
            }
        }
    }
    if (count > 0) {
        printf("%s%-18s  least %7.*f  mean %7.*f  most %7.*f\n", 0 == figure ? "\n" : "",
               titles[figure], decimals_for(low), low, decimals_for(sum / count), sum / count,
               decimals_for(high), high);
    }
}

void rdmud_check_print_matrix(const rdmud_judge_t *judge)
{
    sheet_t sheet = {.judge = judge, .host_count = judge->cluster->host_count};
    for (int host = 0; host < sheet.host_count; host++) {
        int width = (int) strlen(judge->cluster->hosts[host].name);
        sheet.name_width = RDMUD_MAX(sheet.name_width, width);
    }
    if (sheet.host_count > MOST_HOSTS_IN_FIGURES) {
        print_map(&sheet);
    } else {
        for (figure_t figure = 0; figure < FIGURE_COUNT; figure++) {
            print_figures(&sheet, figure);
        }
    }
    print_legend(&sheet);
    for (figure_t figure = 0; figure < FIGURE_COUNT; figure++) {
        print_range(judge->cluster, figure);
    }
}
