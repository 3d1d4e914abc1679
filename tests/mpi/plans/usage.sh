# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh.
# Parameters, refusals, selection and configure.

# shellcheck source=tests/mpi/typing.sh
source "$RDMUD_ROOT/tests/mpi/typing.sh"

plan_usage() {
    group usage two-hosts usage_tests "${btl[@]}" via=udp
    group usage/typos two-hosts typo_tests "${btl[@]}" via=udp
    group usage/words two-hosts word_tests "${btl[@]}" via=udp
    group selection rxe selection_tests via=verbs "${emulated[@]}"
    group configure two-hosts configure_tests
}

usage_tests() {
    check btl-parameters parameters_are_listed btl free_list_num free_list_max free_list_inc \
        eager_limit max_send_size exclusivity
    check mtl-parameters parameters_are_listed mtl rendezvous_threshold unexpected_budget shm single_copy
    check parameter-reference parameter_reference_is_current
    check symbols every_symbol_resolves
    check report-keys report_has_every_counter
    check quiet job_is_quiet_without_report
    check port-range sockets_are_in_port_range
    check port-range-too-small port_range_runs_out
    check verbs-without-device verbs_without_device_is_an_error
    check unasked/default stays_out mca.pml= mca.btl=
    check unasked/excluded stays_out 'mca.btl=^rdmud,openib,ofi,uct'
    check unasked/others-named stays_out mca.btl=tcp,self
    check asked-by-link job_succeeds both-ways "${brief[@]}" mca.btl= link=udp

    check sizes-as-typed sizes_are_read_as_typed
    check own-sizes-as-typed job_takes_sizes_as_typed
    check refused/too-large refuses service_level 16 '0 to 15'
    check refused/too-small refuses window 1 '2 to 8192'
    check refused/negative refuses contact_timeout -1 '0 to'
    check refused/not-a-number refuses send_depth many ' to '
    check refused/unknown-link refuses link tcp 'auto.*verbs.*udp'
    check refused/unknown-progress refuses progress sometimes 'auto.*manual'
    check refused/unknown-binding refuses helper_binding socket 'rank.*hwthread.*core'
    check refused/bad-cidr refuses if_include 10.77.0.0/40 CIDR
    check refused/unknown-device refuses if_include mlx9_9 e0
    check refused/minutes refuses finalize_timeout 1.5m 'without a unit'
    check refused/reversed-ports refuses udp_port_range 40099-40000 65535
}

typo_tests() {
    check command-line typo_is_named_once
    check mtl typo_is_named_under_the_mtl "${mtl[@]}" mca.btl=
    check unasked typo_is_named_unasked
    check files typos_in_files_are_named
    check likely-names typos_have_likely_names
    check valid-names valid_names_are_no_typos
}

word_tests() {
    check unknown unknown_words_fail
    check plans plans_have_known_words
}

selection_tests() {
    local no_shared_memory='mca.btl=^vader,sm,openib,ofi,uct'
    check above-tcp job_succeeds all-pairs "$no_shared_memory"
    check below-shared-memory job_succeeds all-pairs carries=remote via=none
    check module-per-port has_module_per_active_port
    check too-little-memlock yields_to_tcp "$no_shared_memory" memlock=32768
}

configure_tests() {
    check no-mpicc configure_names libopenmpi-dev MPICC=/nonexistent/mpicc
    check no-devel-headers configure_without opal_config.h libopenmpi-dev
    check no-hwloc configure_without hwloc.h libhwloc-dev
    check no-libevent configure_without event.h libevent-dev
    check no-verbs configure_without infiniband/verbs.h 'libibverbs-dev'
    check wrong-source configure_names 'not an unpacked Open MPI source' --with-ompi-source=/
    check absent-source configure_names "\"$HOME/no such.tar\" does not exist" '--with-ompi-source=~/no such.tar'
}
