# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../mpi/plan.sh, the rest from ../mpi/job.sh.
# The tests that are too long for scripts/check, as a plan for tests/mpi/run.

endurance=$RDMUD_ROOT/tests/endurance

plan() {
    local component words
    for component in btl mtl; do
        words="${component}[@]"
        group "short-jobs/$component" two-hosts short_job_tests "${!words}" via=udp
        group "soak/$component" two-hosts soak_tests "${!words}" via=udp
        group "valgrind/$component" two-hosts valgrind_tests "${!words}" via=udp
        group "memory/$component" two-hosts memory_tests "${!words}" via=udp shm=0
        group "memory/$component" rxe verbs_memory_tests "${!words}" shm=0 "${roce[@]}" "${connected[@]}"
        group "verbs/$component" rxe verbs_tests "${!words}" shm=0 "${roce[@]}" deadline=2400
    done
    group sweep/btl siw iwarp_sweep_tests "${btl[@]}" via=iwarp 'devices=siw0,siw1' "${connected[@]}"
}

# Components that go unused would take much of the time of a start.
short_job_tests() {
    check loss-20 short_jobs_succeed "${JOBS:-1000}" LOSS=200 OFFLOAD=off mca.mpi_yield_when_idle=1 \
        --max-size=100000 mca.btl=rdmud,self mca.osc=rdma
}

# With four ranks, the MTL uses shared memory too.
soak_tests() {
    local seconds=${SOAK_SECONDS:-1800}
    check loss-2 soak_stays_flat both-ways modes datatypes flood unexpected matching probes cancel \
        communicators next-window lasting-atomics "${crowd_cases[@]}" ranks=4 LOSS=20 OFFLOAD=off --effort=2 \
        --max-size=1500000 "--pause=${SOAK_PAUSE:-5}" "--repeat-for=$seconds" "deadline=$((seconds + 600))"
}

# Valgrind in the emulated guest would be too slow, so the verbs code runs on the strict device.
valgrind_tests() {
    local small=(--effort=2 --max-size=300000 --pause=0.5 deadline=1500 mca.mpi_yield_when_idle=1) near=udp
    [[ $group_name != */mtl ]] || near=shm
    check udp valgrind_finds_nothing job_succeeds "${pair_cases[@]}" "${window_cases[@]}" \
        "${crowd_cases[@]}" threads "${small[@]}" LOSS=50 OFFLOAD=off
    check one-host valgrind_finds_nothing job_succeeds "${pair_cases[@]}" "${small[@]}" hosts=1 "via=$near"
    check verbs valgrind_finds_nothing on_device 'lost rc_sends read_bytes' "${transfer_cases[@]}" windows \
        "${small[@]}" "${strict_words[@]}" rc_threshold=16 env.RDMUD_STRICT_PROFILE=mlx5 \
        env.RDMUD_STRICT_LOSS=10
}

memory_tests() {
    check udp crowd_is_lean 64 all-to-all peak-memory incast --max-size=262144 deadline=900
}

verbs_memory_tests() {
    check verbs job_is_lean all-pairs all-to-all peak-memory incast peak-memory flood flood-absent \
        "ranks=${GUEST_RANKS:-8}" --max-size=131072 --effort=10 deadline=2400 least.rdma_bytes=1
}

# What scripts/check has time for only in part.
verbs_tests() {
    local all=("${pair_cases[@]}" "${crowd_cases[@]}" atomics --max-size=131072 --effort=1)
    local places percent
    check rc-max-0 job_succeeds "${all[@]}" ranks=8 rc_max=0 "${unconnected[@]}"
    for places in 1 2; do
        check "rc-max-$places" job_succeeds "${all[@]}" "${connected[@]}" "${eight[@]}" "rc_max=$places"
    done
    check incast/ud job_succeeds incast "${taking_turns[@]}" rc_max=0 "${unconnected[@]}"
    check incast/rc job_succeeds incast "${taking_turns[@]}" "${connected[@]}" least.rdma_bytes= \
        least.deferred_messages=
    check lifetimes job_survives_loss unmapped-early left-behind ranks=4 LOSS=200 rc_max=0 --effort=15 \
        "${unconnected[@]}"
    at_each_loss '1 5 20' ud "${all[@]}" windows rc_max=0 "${unconnected[@]}"
    for percent in 1 5 20; do # at the higher rates a pair may earn no connection
        check "rc/loss-$percent" job_survives_loss "${all[@]}" windows rc_threshold=16 "LOSS=${percent}0"
    done
}

# The strict device has no connection manager, so the calls that only iWARP makes fail in the guest.
iwarp_sweep_tests() {
    SWEEP_ONLY=${SWEEP_ONLY:-iwarp} SWEEP_JOBS=1 check iwarp every_call_may_fail all-pairs compute-after{,} all-pairs \
        --max-size=100000 --effort=1 --pause=1 traffic_class=32 deadline=120 least.rc_packets=1 least.rdma_bytes=
}

# short_jobs_succeed COUNT WORD...: the jobs differ in what is last on the wire when they end.
short_jobs_succeed() {
    local kinds=(last-word all-pairs wildcards 'all-to-all ranks=4' 'last-word mca.async_mpi_finalize=1')
    local sum=0 job kind
    for ((job = 1; job <= $1; job++)); do
        echo "job $job of $1"
        read -ra kind <<<"${kinds[job % ${#kinds[@]}]}"
        job_succeeds "${@:2}" "${kind[@]}"
        sum=$((sum + $(repairs)))
    done
    expect_repairs 0 "$sum"
}

soak_stays_flat() {
    watched_job_succeeds "$@"
    expect_repairs 0 "$(repairs)"
    awk -v "ranks=${setting[ranks]}" -f "$endurance/flat.awk" "$output" || fail "the resources are not flat"
}

# valgrind_finds_nothing RUNNER WORD...
valgrind_finds_nothing() {
    # shellcheck disable=SC2034 # It is for job.sh.
    local rank_runner=(valgrind --fair-sched=yes --keep-debuginfo=yes --num-callers=30 --error-limit=no
        --leak-check=full --show-leak-kinds=all --track-fds=yes --fullpath-after=
        "--suppressions=$endurance/valgrind_suppressions" "--log-file=$scratch/valgrind.%p")
    "$@" env.HWLOC_COMPONENTS=-x86 # which would complain of valgrind
    awk -v "ranks=${setting[ranks]}" -v "pml=${setting[mca.pml]}" -f "$endurance/ours.awk" "$scratch"/valgrind.* ||
        fail "valgrind has findings in rdmud"
}
