# shellcheck shell=bash
# shellcheck disable=SC2154 # build and scratch come from tests/mpi/run.
# Tests of rdmud-selftest.

selftest_launcher_options=(-- --bind-to none --mca odls_base_sigkill_timeout 0)

# selftest_on_hosts STATUS 'RIG_SETTING...' ARGUMENT...
selftest_on_hosts() {
    local settings
    read -ra settings <<<"$2"
    on_hosts "$1" '' HWLOC_PLUGINS_PATH= "${settings[@]}" -- rdmud-selftest --quick \
        --output "$scratch/report" "${@:3}" "${selftest_launcher_options[@]}"
}

selftest_passes_on_udp() {
    selftest_on_hosts 0 RAILS=1 --link udp n1=e1 n2=e1
    prints stdout 'PASS every byte through the BTL on UDP .* PASS every byte through the MTL on UDP' \
        'pml/ob1' 'latency 8 us [0-9.]+ [0-9.]+ [0-9.]+ ' 'PASSED\. The report is in'
    prints report '^rdmud-selftest [0-9.]+ between n1=e1 and n2=e1: PASSED' 'on n2: link=udp' \
        'cases: atomics starts' 'cases: rank=1 host=n2' 'rdmud-summary: links: udp on 2 ' \
        'bandwidth 1048576 MB/s [0-9.]+ [0-9.]+ [0-9.]+ ' '--mca btl \^[a-z,]*rdmud '
    never_prints report '^rdmud: .* ports=e0'
}

selftest_passes_on_srd() {
    local device=("LD_PRELOAD=$build/tests/strict/.libs/device.so" "RDMUD_STRICT_FOLDER=$scratch"
        RDMUD_STRICT_PROFILE=srd)
    local selftest_launcher_options=("${selftest_launcher_options[@]}") setting
    for setting in "${device[@]}"; do
        selftest_launcher_options+=(-x "$setting")
    done
    DEADLINE=600 selftest_on_hosts 0 '' n1 n2
    prints stdout 'PASS every byte through the '{BTL,MTL}' on SRD'{,' with RDMA'}' \('
}

# Only the MTL reads this parameter.
selftest_reports_a_failed_job() {
    selftest_on_hosts 1 OMPI_MCA_mtl_rdmud_unexpected_budget=plenty --link udp n1 n2
    prints report ': FAILED' 'PASS every byte through the BTL' 'Value: "plenty"' \
        'FAIL every byte through the MTL on UDP: exit status [1-9]' 'latency 8 us [0-9.]+ [0-9.]+ - '
}

selftest_stops_without_a_port() {
    selftest_on_hosts 2 '' --link udp n1 n2=mlx9_9
    prints report ': NOT TESTED' 'PASS ports of n1 FAIL ports of n2=mlx9_9: rdmud has no udp port' \
        'leave out every port'
    never_prints report 'every byte'
}

selftest_refuses_misuse() {
    exits_with 2 rdmud-selftest n1
    prints stderr 'give two hosts'
    exits_with 2 rdmud-selftest n1:2 n2
    prints stderr '"n1:2" is not HOST or HOST=PORTS'
    exits_with 2 rdmud-selftest --link=tcp n1 n2
    prints stderr '--link cannot be "tcp"'
    exits_with 2 rdmud-selftest --timeout 0 n1 n2
    prints stderr '--timeout cannot be "0"'
    exits_with 2 rdmud-selftest --output "$scratch/no/folder" n1 n2
    prints stderr 'cannot write'
}

# In the guest, where the default transport is shared memory.
selftest_passes_on_adapters() {
    tc qdisc replace dev v0 root netem limit 100000 loss 0%
    tc qdisc replace dev v1 root netem limit 100000 loss 0%
    DEADLINE=2400 exits_with 0 env HWLOC_PLUGINS_PATH= rdmud-selftest --quick --timeout 900 \
        --output "$scratch/report" guest=rxe0 guest=rxe1 "${selftest_launcher_options[@]}"
    cat "$scratch/report"
    prints stdout 'PASS every byte through the '{BTL,MTL}' on '{UD,RC}' '
    prints report 'links: verbs on 2 of 2 ranks' 'network, 0% of it by RDMA' \
        'network, [1-9][0-9]% of it by RDMA' 'ports=rxe0:1' 'ports=rxe1:1'
}
