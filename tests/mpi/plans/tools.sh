# shellcheck shell=bash
# rdmud-info, rdmud-check and rdmud-selftest.

# shellcheck source=tests/tools/expect.sh
source "$RDMUD_ROOT/tests/tools/expect.sh"
# shellcheck source=tests/tools/info.sh
source "$RDMUD_ROOT/tests/tools/info.sh"
# shellcheck source=tests/tools/check.sh
source "$RDMUD_ROOT/tests/tools/check.sh"
# shellcheck source=tests/tools/selftest.sh
source "$RDMUD_ROOT/tests/tools/selftest.sh"

plan_tools() {
    group tools/info two-hosts info_tool_tests
    group tools/check two-hosts check_tool_tests
    group tools/selftest two-hosts selftest_tool_tests
    group tools/verbs rxe verbs_tool_tests
}

info_tool_tests() {
    check help explains_itself rdmud-info
    check interfaces info_lists_interfaces
    check agrees-with-job info_agrees_with_job
    check advice info_names_the_cure
    check parameters info_reads_parameters
    check bad-values info_refuses_bad_values
}

check_tool_tests() {
    check help explains_itself rdmud-check
    check clean check_passes_clean_hosts
    check every-rank check_pairs_every_rank
    check loss check_measures_loss
    check firewall check_finds_firewall
    check one-way check_finds_one_way_firewall
    check black-hole check_finds_black_hole
    check no-port check_names_host_without_port
    check misuse check_refuses_misuse
    check big-cluster check_sums_up_big_cluster
}

selftest_tool_tests() {
    check help explains_itself rdmud-selftest
    check udp selftest_passes_on_udp
    check srd selftest_passes_on_srd
    check failure selftest_reports_a_failed_job
    check no-port selftest_stops_without_a_port
    check misuse selftest_refuses_misuse
}

verbs_tool_tests() {
    check info info_lists_adapters
    check check check_tests_adapters
    # Its ten jobs take minutes under emulation.
    [ "${SELFTEST-}" != all ] || check selftest selftest_passes_on_adapters
}
