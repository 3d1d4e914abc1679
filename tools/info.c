/* rdmud-info: this host's ports, as a job would see them. */
#include "tools/info.h"

#include "tools/program.h"

#include <err.h>
#include <stdlib.h>
#include <unistd.h>

static const char help_head[] =
    "Usage: rdmud-info [OPTION...]\n"
    "Lists this host's ports, which of them rdmud would use, why not the others, and what to fix.\n"
    "\n"
    "  --verbose           also print what was probed of each port; the manual page explains it\n"
    "  --json              print JSON\n";

static const char help_tail[] =
    "Parameters come from the environment and Open MPI's parameter files, as in a job.\n"
    "Exit status: 0 if a job would start, 1 if not, 2 for a bad option or parameter.\n";

static int report(const rdmud_params_t *params, bool as_json, bool is_verbose)
{
    char host[RDMUD_TEXT_SIZE] = "";
    gethostname(host, sizeof(host) - 1);
    rdmud_survey_t survey;
    rdmud_survey_take(&survey, params);
    rdmud_advice_t advice = rdmud_advise(&survey);
    if (as_json) {
        rdmud_info_print_json(host, &survey, &advice);
    } else {
        rdmud_info_print_text(host, &survey, &advice, is_verbose);
    }
    int status = 0 == survey.chosen_count ? RDMUD_EXIT_FAULT : RDMUD_EXIT_FINE;
    free(advice.tips);
    rdmud_survey_close(&survey);
    return status;
}

int main(int argc, char **argv)
{
    (void) argc;
    bool as_json = false;
    bool is_verbose = false;
    const rdmud_flag_t flags[] = {
        {"--json", .is_given = &as_json}, {"--verbose", .is_given = &is_verbose}, {0}};
    rdmud_command_t command;
    rdmud_command_read(&command, argv, flags);
    if (command.wants_help || command.wants_version) {
        rdmud_command_answer(&command, "rdmud-info", help_head, help_tail);
        return rdmud_exit_status(RDMUD_EXIT_FINE);
    }
    const rdmud_params_t *params =
        '\0' == command.error[0] ? rdmud_settings_read(true, command.error) : NULL;
    if (NULL != params) {
        return rdmud_exit_status(report(params, as_json, is_verbose));
    }
    warnx("%s", command.error);
    if (as_json) {
        rdmud_info_print_json_error(command.error);
    }
    return RDMUD_EXIT_MISUSE;
}
