# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh.
# What users of a release rely on: its names, its parameters' values, and its eager sends.

# shellcheck source=tests/released/interface.sh
source "$RDMUD_ROOT/tests/released/interface.sh"

plan_released() {
    local ud=("${roce[@]}" rc_max=0 "${unconnected[@]}")
    local rc=("${roce[@]}" "${connected[@]}" least.rdma_bytes=)
    group released two-hosts interface_tests "${btl[@]}" via=udp
    group released/btl/udp two-hosts eager_tests "${btl[@]}" via=udp
    group released/mtl/udp two-hosts eager_tests "${mtl[@]}" via=udp
    group released/mtl/shm two-hosts eager_tests "${mtl[@]}" via=shm hosts=1 least.shm_bytes=90% --max-size=16384
    group released/btl/ud rxe eager_tests "${btl[@]}" "${ud[@]}"
    group released/mtl/ud rxe eager_tests "${mtl[@]}" shm=0 "${ud[@]}"
    group released/btl/rc rxe eager_tests "${btl[@]}" "${rc[@]}"
    group released/mtl/rc rxe eager_tests "${mtl[@]}" shm=0 "${rc[@]}"
}

interface_tests() {
    check names released_names_are_offered
    check values released_values_are_allowed
}

# The second round meets any connection that the first has earned.
eager_tests() {
    check eager job_succeeds eager eager
}
