# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# What rdmud arranges with Open MPI's one-sided components.

plan_osc() {
    group osc/btl two-hosts btl_osc_tests "${btl[@]}" via=udp
    group osc/mtl two-hosts mtl_osc_tests "${mtl[@]}" via=udp
}

btl_osc_tests() {
    check get-accumulate job_succeeds get-accumulate
    check swap-beside-fetch job_succeeds swap-beside-fetch ranks=4 --effort=30
    check busy-lock job_succeeds busy-lock ranks=4
    if [ "$ompi_major" = 4 ]; then
        check updates-as-atomics job_succeeds atomics --effort=20 mca.osc_rdma_network_max_amo=32
        check users-limit users_limit_is_kept
        check releases limit_follows_the_release
    fi
    if [[ $(ompi_info --version) == 'Open MPI v4.1.'[1-4][[:space:]]* ]]; then
        check later-release-deadlocks later_release_gets_no_help_with_its_lock
    fi
}

mtl_osc_tests() {
    local without_rdmud="mca.btl=self,$shared_memory" other_way=mca.osc=rdma
    [ "$ompi_major" != 4 ] || other_way=mca.osc=rdma,pt2pt
    check get-accumulate job_succeeds get-accumulate
    check no-btl/explained missing_btl_is_named "$without_rdmud"
    check no-btl/one-host missing_btl_is_named mca.btl=self hosts=1
    check no-btl/no-window job_succeeds last-word "$without_rdmud"
    check no-btl/working-window window_works_in_silence "$without_rdmud" hosts=1
    check no-btl/other-way window_works_in_silence mca.btl=self,tcp "$other_way"
}

# limit_is VALUE WORD...: of osc_rdma_network_max_amo, whose default is 32.
limit_is() {
    job_succeeds atomic-limit last-word "${@:2}"
    expect_line "^cases: network_max_amo=$1\$"
}

# The words that make rdmud believe in that release.
pretend_release() {
    pretence=("env.LD_PRELOAD=$build/tests/mpi/.libs/other_version.so" "env.OTHER_RELEASE=$1")
}

users_limit_is_kept() {
    pretend_release 4.1.4
    limit_is 32 "${pretence[@]}" mca.osc_rdma_network_max_amo=32
    echo 'osc_rdma_network_max_amo = 7' >"$scratch/parameters"
    limit_is 7 "${pretence[@]}" "mca.mca_base_param_files=$scratch/parameters"
}

limit_follows_the_release() {
    local pair
    for pair in 4.1.1=0 4.1.5rc2=0 4.1.5=32 4.1.10=32; do
        pretend_release "${pair%=*}"
        limit_is "${pair#*=}" "${pretence[@]}"
    done
}

later_release_gets_no_help_with_its_lock() {
    pretend_release 4.1.5
    launch dynamic-deadlock "${pretence[@]}"
    expect_line 'osc/rdma spins on its own lock'
}

# missing_btl_is_named mca.btl=LIST WORD...
missing_btl_is_named() {
    launch one-window "$@"
    [ "$status" != 0 ] || fail "the job succeeded"
    ! grep -aq 'Segmentation fault' "$output" || fail "the job crashed"
    expect_line 'leaves windows to the rdmud BTL'
    expect_line "btl: +\"${1#*=}\""
}

window_works_in_silence() {
    launch one-window "$@"
    expect_success
    expect_silence
}
