# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# What programs and people do to a job: spawning, forking, stopping, crowding, and using threads.

plan_weather() {
    group weather/btl two-hosts btl_weather_tests "${btl[@]}" via=udp
    group weather/mtl two-hosts mtl_weather_tests "${mtl[@]}" via=udp
    group weather/shm two-hosts shm_weather_tests "${mtl[@]}" via=shm hosts=1 least.shm_bytes=90%
    group weather/rc rxe rc_weather_tests "${roce[@]}" "${connected[@]}"
}

common_weather_tests() {
    check fork job_succeeds fork
    check past-4-gib huge_job_succeeds
}

# Two jobs, because PMIx 4 can miss a process that starts after another has left, over any transport.
spawn_tests() {
    check spawn jobs_meet 2 spawn "$@"
    check connect jobs_meet 3 connect "$@"
}

network_weather_tests() {
    local impatient=(contact_timeout=1 silence_warning=1)
    common_weather_tests
    spawn_tests LOSS=50 OFFLOAD=off
    check stopped/after-contact job_warns_once stopped-together stopped-after "${impatient[@]}" ranks=4
    check stopped/before-contact job_warns_once stopped-before "${impatient[@]}" contact_timeout=0
    check stopped/past-deadline deadline_names_debugger stopped-before "${impatient[@]}" --pause=60
    check stopped/too-long silence_ends_the_job stopped-after --pause=60
    check stopped/in-finalize silence_ends_finalize compute-last --pause=60 progress=manual
    check contexts contexts_spare_waits
    check threads-in-turn job_succeeds threads-in-turn LOSS=20
    check helper-sleeps job_succeeds helper-sleeps progress_interval=100000 --pause=0.9
    check helper-binding/spare helper_takes_a_spare
    check helper-binding/no-spare helper_finds_no_spare
    check crowded job_resends_little 3 "${crowd_cases[@]}" flood --effort=10 ranks=16
}

# The ranks of a host share one hardware thread.
helper_takes_a_spare() {
    (($(lscpu --parse=core | sort -u | grep -vc '^#') > 1 && $(nproc) > 1)) ||
        cannot_run "there is no second core"
    job_succeeds helper-apart compute-after helper_binding=hwthread hosts=1 shm=0
    job_succeeds helper-apart compute-after helper_binding=core contexts=2 ranks=4 shm=0
}

helper_finds_no_spare() {
    taskset -pc 0 "$BASHPID" || cannot_run "core 0 is not ours to use"
    launch ping-pong helper_binding=core hosts=1 shm=0 'env.HWLOC_SYNTHETIC=core:1 pu:2'
    expect_success
    expect_warning 'no spare core for its helper' 'may run on every one'
}

btl_weather_tests() {
    network_weather_tests
    # Over any transport, ob1 4.1 sends stale bytes when a long buffered send is restarted.
    check lifetimes job_succeeds probe-outlives buffered-restarts threads-restart --max-size=30000
    check windows-of-one-host job_succeeds "${window_cases[@]}" "${brief[@]}" hosts=1 ranks=4
    check communicator-churn job_succeeds communicator-churn
}

mtl_weather_tests() {
    network_weather_tests
    check lifetimes job_succeeds probe-outlives buffered-restarts threads-restart
    check windows-of-one-host job_succeeds "${window_cases[@]}" "${brief[@]}" hosts=1 ranks=4 least.atomics=100
}

shm_weather_tests() {
    common_weather_tests
    spawn_tests via=
    check contexts job_succeeds threads-apart threads contexts=2
    check stopped job_succeeds stopped-after --pause=0.5
    check lifetimes job_succeeds probe-outlives buffered-restarts threads-restart
    check communicator-churn job_succeeds communicator-churn
}

rc_weather_tests() {
    check btl-fork job_succeeds fork "${btl[@]}" most.pin_failures=0
    check mtl-fork job_succeeds fork "${mtl[@]}" shm=0 most.pin_failures=0
}

huge_job_succeeds() {
    (($(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo) > 5 << 20)) ||
        cannot_run "the receiver needs 5 GiB of free memory"
    job_succeeds huge "$@"
}

# jobs_meet COUNT WORD...: the job and those that it spawns are COUNT in all. Their ranks have the
# same numbers, so only the sums of their reports can be compared with the payload.
jobs_meet() {
    local processes payload carried
    OMPI_MCA_mpi_yield_when_idle=1 launch "${@:2}" mca.rmaps_base_oversubscribe=1
    [ "$status" = 0 ] || fail "the job's status is $status"
    expect_silence
    processes=$(($1 * setting[ranks]))
    [ "$(grep -c '^cases: rank=' "$output")" = "$processes" ] || fail "not every process finished"
    [ "$(grep -c "^rdmud: rank=.* link=${setting[via]-}" "$output")" = "$processes" ] ||
        fail "not every process reported its link"
    payload=$(($(sed -n 's/^cases: .* payload=//p' "$output" | paste -s -d , | tr , +)))
    carried=$(($(total sent_bytes) + $(total shm_bytes)))
    ((carried >= payload)) || fail "the counters cover $carried bytes of $payload"
    (($(total malformed_packets) == 0)) || fail "there were malformed packets"
}

# The lines between two rules are a text of help-rdmud.txt.
job_warns_once() {
    launch "$@"
    expect_success
    expect_reports
    [ "$(grep -c '^----------' "$output")" = 2 ] || fail "there was not exactly one warning"
    grep -q 'btl_rdmud_silence_warning' "$output" || fail "the warning is not about silence"
    sed -i '/^----------/,/^----------/d' "$output"
    expect_silence
}

# A stopped process that has never answered looks like one behind a firewall.
deadline_names_debugger() {
    launch "$@" deadline=50
    expect_error '\<n1\>' '\<n2\>' debugger contact_timeout
}

silence_ends_the_job() {
    launch "$@" silence_timeout=1 deadline=50
    expect_error 'the job ends' 'This host: n1 Its port: e0, 10.77.0.1 ' \
        'n2 \(rank 1\) Its port: 10.77.0.2 ' 'Silent for: 1 s \(btl_rdmud_silence_timeout'
}

# Without the final fence, the sender is already closing its transport when the time is up.
silence_ends_finalize() {
    launch "$@" mca.async_mpi_finalize=1 silence_timeout=2 contact_timeout=1 deadline=50
    expect_error 'in MPI_Finalize, so the job ends' 'Host: n1 ' 'Silent for: 2 s'
}

# job_resends_little PERCENT WORD...: of its packets.
job_resends_little() {
    local retransmits packets
    job_succeeds "${@:2}"
    retransmits=$(total retransmits)
    packets=$(total sent_packets)
    echo "retransmits: $retransmits of $packets packets"
    ((100 * retransmits <= $1 * packets)) || fail "more than $1% of the packets were sent again"
}

# Without the helper, for which a thread also waits whenever it comes back from losing its core.
contexts_spare_waits() {
    local shared apart
    (($(nproc) > 1)) || cannot_run "threads contend only on several cores"
    job_succeeds threads-apart contexts=1 progress=manual
    shared=$(total lock_waits)
    job_succeeds threads-apart contexts=2 progress=manual
    apart=$(total lock_waits)
    echo "lock_waits: $shared with one context, $apart with two"
    ((20 * apart < shared)) || fail "two contexts did not spare 95% of the waits"
}
