# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh.
# Epochs of very many accesses. Each per cent of effort is 10,000 of them, which would take over
# 7 MB if all were accepted at once.

plan_accesses() {
    group accesses/btl two-hosts udp_access_tests "${btl[@]}" via=udp mca.mpi_yield_when_idle=1
    group accesses/mtl two-hosts udp_access_tests "${mtl[@]}" via=udp mca.mpi_yield_when_idle=1
    group accesses/btl rxe roce_access_tests "${btl[@]}" "${roce[@]}" rc_threshold=16 least.rc_peers=2
}

udp_access_tests() {
    check udp job_succeeds many-accesses --effort=10
}

roce_access_tests() {
    check roce job_succeeds many-puts --effort=2 least.rdma_bytes=1
}
