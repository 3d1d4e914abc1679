# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh.
# Adapters as clusters have them: shared by contexts, behind routers, failing and short of memlock.

# shellcheck source=tests/mpi/devices.sh
source "$RDMUD_ROOT/tests/mpi/devices.sh"

plan_devices() {
    group devices rxe device_tests "${btl[@]}" "${roce[@]}"
    group devices/iwarp siw context_tests via=iwarp 'devices=siw0,siw1' "${emulated[@]}"
}

# Each rank opens a connection for each context. A key of another context's would break an end.
# The pause lets connections come up before the second half of the job.
context_tests() {
    check contexts job_succeeds communicators{,} threads compute-after threads communicators \
        "${mtl[@]}" shm=0 contexts=2 --effort=15 \
        "${connected[@]}" least.rc_opened=4 most.rc_failures=0
}

device_tests() {
    local unasked=(devices= 'mca.btl=^vader,sm,openib,ofi,uct' mca.osc=^ucx)
    local rank_1=("env.LD_PRELOAD=$build/tests/link/.libs/verbs_faults.so" env.RDMUD_FAULT_RANK=1)
    context_tests
    check routed/outage-rc rides_out_outage both-ways "${connected[@]}" least.rdma_bytes=1
    check routed/outage-ud rides_out_outage both-ways "${mtl[@]}" shm=0 rc_max=0 "${unconnected[@]}"
    check slow-calls polls_during_slow_calls ping-pong both-ways rc_threshold=16 least.rc_failures=1
    check named-bad-ports names_bad_ports
    check unreadable-node ignores_unreadable_nodes "${unasked[@]}"
    # Six ranks have five peers each. A refused rank waits ever longer before it tries again.
    check fifth-queue-pair job_survives_fault qp all-pairs ranks=6 --max-size=32768 rc_threshold=16 \
        env.RDMUD_FAULT_QP_AFTER=4 least.rc_opened=4 least.rc_failures=1 most.rc_failures=100

    # Unasked and on both devices. Rank 0 raises its soft limit to 8 MiB; rank 1 has 64 KiB.
    check memlock/low job_survives_fault memlock all-pairs "${unasked[@]}" \
        memlock=16384:8388608 "${rank_1[@]}" env.RDMUD_FAULT_MEMLOCK=65536
    check memlock/too-low explains_memlock memlock=8388608 "${rank_1[@]}"
}
