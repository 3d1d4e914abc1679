# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# Processes whose lives are not one job's: servers and their clients, sessions, and a rank alone.

# shellcheck source=tests/strict/jobs.sh
source "$RDMUD_ROOT/tests/strict/jobs.sh"

plan_lifetimes() {
    group lifetimes/btl two-hosts lifetime_tests "${btl[@]}" via=udp
    group lifetimes/mtl two-hosts lifetime_tests "${mtl[@]}" via=udp
    group lifetimes/stale two-hosts stale_tests "${mtl[@]}" unexpected_budget=64k most.envelope_sends=0 \
        least.helper_matches=1
    if [ "$ompi_major" != 4 ]; then
        group sessions/btl two-hosts session_tests "${btl[@]}" via=udp
        group sessions/mtl two-hosts mtl_session_tests "${mtl[@]}" via=udp shm=0
    else # Between these two hosts, Open MPI 5.0.7 cannot spawn.
        group lifetimes/parting two-hosts parting_tests via=udp verbose=2 mca.rmaps_base_oversubscribe=1
    fi
}

lifetime_tests() {
    if [ "$ompi_major" = 4 ]; then
        check server server_stays_flat
    else # The PMIx of Debian 12 can hang a spawn once an earlier spawned job has ended.
        check spawn-often spawner_stays_flat hosts=1
    fi
    check no-interface one_rank_needs_no_port
}

# With glibc scribbling on freed memory, a process whose record is freed too soon loses its name.
parting_tests() {
    local scribbling=(env.GLIBC_TUNABLES=glibc.malloc.tcache_count=0 env.MALLOC_PERTURB_=165)
    check backlog spawned_job_is_removed part-with-backlog "${btl[@]}" contexts=3 buffer_size=16m \
        LOSS=400 OFFLOAD=off
    check window spawned_job_is_removed part-after-window "${mtl[@]}" hosts=1 "${scribbling[@]}"
    check budget spawned_job_is_removed part-before-receipt "${mtl[@]}" shm=0 unexpected_budget=4k
}

stale_tests() {
    local stale=(stale)
    [ "$ompi_major" = 4 ] || stale+=(stale-from-groups)
    check udp job_succeeds "${stale[@]}" via=udp
    check shm job_succeeds "${stale[@]}" via=shm hosts=1 pml_bypass=0
}

# Across hosts, Open MPI 5.0.7 itself can hang in MPI_Session_init once all earlier sessions have ended.
session_tests() {
    check udp sessions_follow_each_other ranks=4 hosts=1
    check strict sessions_follow_each_other "${strict_words[@]}" rc_threshold=16 hosts=1 \
        "env.LD_PRELOAD=$build/tests/strict/.libs/device.so" env.RDMUD_STRICT_PROFILE=mlx5
    check beside-world job_succeeds sessions-beside-world partitioned ranks=4 LOSS=20 OFFLOAD=off
}

mtl_session_tests() {
    session_tests
    check shm sessions_follow_each_other ranks=4 hosts=1 shm= via=shm
    check contexts job_succeeds sessions-beside-world partitioned ranks=4 contexts=3 shm= carries=remote
}

# expect_removals COUNT: as the last job logged them, at verbose=2.
expect_removals() {
    local count
    count=$(grep -c 'of another job has finalized, and is removed' "$output" || true)
    [ "$count" = "$1" ] || fail "$count processes were removed, not $1"
}

# All jobs run on one host, where Open MPI takes none of them for a neighbour of another.
server_stays_flat() {
    read_words verbose=2 hosts=1 "env.LD_PRELOAD=$build/tests/mpi/.libs/memory_watch.so"
    translate_settings
    output=$scratch/output
    timeout "${setting[deadline]}" "${without_delays[@]}" "$RDMUD_ROOT/tests/rig/two-hosts" \
        "$RDMUD_ROOT/tests/mpi/server_and_clients" "$scratch" -H n1:2 "${mpirun_options[@]}" \
        "${program[@]}" 2>&1 | tee "$output"
    expect_removals 24
}

# In every case, the two ranks 0 talk to each other.
spawned_job_is_removed() {
    OMPI_MCA_mpi_yield_when_idle=1 launch "$@"
    [ "$status" = 0 ] || fail "the job's status is $status"
    grep -q ':0] rdmud: rank 0 of another job has finalized, and is removed' "$output" ||
        fail "the spawned job was not removed"
}

spawner_stays_flat() {
    OMPI_MCA_mpi_yield_when_idle=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe launch spawn-often "$@" \
        "env.LD_PRELOAD=$build/tests/mpi/.libs/memory_watch.so"
    [ "$status" = 0 ] || fail "the job's status is $status"
    expect_silence
}

# A new network namespace has no interface up, not even loopback, and so no launcher either.
one_rank_needs_no_port() {
    local run=(unshare --map-root-user --net env OMPI_MCA_ess_singleton_isolated=1) i
    read_words
    translate_settings
    for ((i = 2; i < ${#mpirun_options[@]}; i += 3)); do
        run+=("OMPI_MCA_${mpirun_options[i + 1]}=${mpirun_options[i + 2]/%,self/}")
    done
    output=$scratch/output
    timeout 60 "${run[@]}" "${program[@]}" self collectives windows --max-size=1000000 2>&1 | tee "$output"
    grep -q '^rdmud: rank=0 ' "$output" || fail "rdmud did not run"
    sed -i '/_ifinit: unable to find network interfaces/d' "$output" # Open MPI's own remark.
    expect_silence
    timeout 60 "${run[@]}" "OMPI_MCA_${component}_rdmud_if_include=ib9" "${program[@]}" self \
        --max-size=1000 2>&1 | tee "$output"
    expect_warning 'one rank' ib9
}

sessions_follow_each_other() {
    local group_settings=("${group_settings[@]}" "$@" "env.RDMUD_STRICT_FOLDER=$scratch" contact_timeout=20)
    launch_program "$build/tests/mpi/sessions"
    expect_success
    expect_silence
    [ "$(grep -c "^rdmud: rank=.* link=${setting[via]} " "$output")" = $((3 * setting[ranks])) ] ||
        fail "not every session used ${setting[via]}"
}
