# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# What rdmud tells of itself: the long report, MPI_T, timers, and being passed over or refused.

plan_explaining() {
    group explaining/btl two-hosts explaining_tests "${btl[@]}" via=udp "${brief[@]}"
    group explaining/btl two-hosts mixed_job_tests "${btl[@]}" via=udp
    group explaining/mtl two-hosts explaining_tests "${mtl[@]}" via=udp "${brief[@]}"
    group explaining/mtl two-hosts waiting_tests "${mtl[@]}" via=udp
    group explaining/build two-hosts build_option_tests "${mtl[@]}" via=udp "${brief[@]}"
}

explaining_tests() {
    check long-report long_report_has_sizes_and_odd_peers
    check mpi-t counters_are_performance_variables
    check other-pml says_which_pml_won
    check monitored monitoring_sees_every_message
    check other-release refuses_another_open_mpi
    check other-build refuses_another_build
    check other-wire-version refuses_another_wire_version
    check as-typed takes_values_as_typed
}

mixed_job_tests() {
    check not-loaded names_the_rank_without_rdmud
}

waiting_tests() {
    check spent-budget warns_of_a_spent_budget
    check unfinished-sends warns_of_unfinished_sends
    check unreachable unreachable_source_gives_error
}

warns_of_a_spent_budget() {
    launch hoard --pause=3 unexpected_budget=0 silence_warning=1
    expect_success
    expect_warning 'unreceived messages' 'rank 1' mtl_rdmud_unexpected_budget
}

warns_of_unfinished_sends() {
    job_succeeds never-received
    launch never-received mca.async_mpi_finalize=1 contact_timeout=5
    expect_success
    expect_warning 'transfers unfinished' 'Transfers: 1 '
}

# One rank has only IPv4, and the other only IPv6.
unreachable_source_gives_error() {
    # shellcheck disable=SC2016,SC2034 # The rank's shell expands it, and ../job.sh reads it.
    local rank_runner=(sh -c '[ "$OMPI_COMM_WORLD_RANK" = 0 ] && own=10.77.0.0/24 || own=fd77::/64
        exec env "OMPI_MCA_mtl_rdmud_if_include=$own" "$@"' -)
    launch unreachable-source FAMILY=both
    expect_line '^cases: the receives are posted'
    expect_warning 'no pair of ports' 'n1 .rank 0'
    expect_error 'no way to a peer' 'Peer rank: +0'
}

# The build for Open MPI 5 has the timers, which spares a build for them alone.
build_option_tests() {
    [ "$ompi_major" = 4 ] || check timers steps_are_timed
    [ "$ompi_major" != 4 ] || check old-openshmem refuses_openshmem_of_old_releases
}

expect_line() {
    grep -Eq "$1" "$output" || fail "no line matches: $1"
}

# The other rank of a host is reached over e0 too, but at the one of two MTUs that is its own.
long_report_has_sizes_and_odd_peers() {
    launch all-pairs both-ways ranks=4 report=2 shm=0 MTU=9000,1500 OFFLOAD=off
    expect_success
    expect_reports
    if [ "$component" = mtl ]; then
        expect_line '^rdmud-sizes: rank=0 path=udp protocol=eager sizes=0-65536 count=[1-9]'
        expect_line '^rdmud-sizes: rank=0 path=udp protocol=get sizes=65537-2097152 count=[1-9]'
    else
        expect_line '^rdmud-sizes: rank=0 path=udp protocol=copied-fragment sizes=[1-9][0-9]-'
        expect_line '^rdmud-sizes: rank=0 path=udp protocol=fragment sizes=[0-9]+-122880 '
    fi
    expect_line '^rdmud-peers: rank=0 usual=2 odd=1 link=udp port=e0 mtu=1472 rails=1 rc=no '
    expect_line '^rdmud-peer: rank=0 peer=1 .* mtu=8972 .*reason=".*MTU"'
    expect_line '^rdmud-peers: rank=2 usual=3 odd=0 '
}

counters_are_performance_variables() {
    local name names
    read_words
    ompi_info --param "$component" rdmud --level 9 --parsable >"$scratch/info"
    launch_program "$build/tests/mpi/variables" "$component"
    [ "$status" = 0 ] || fail "the job's status is $status"
    names=$(grep -m 1 '^rdmud: rank=' "$output" | cut -d ' ' -f 3- | grep -Eo '[a-z_]+=[0-9]+')
    for name in $names; do
        name=${name%=*}
        grep -q ":pvar:${component}_rdmud_$name:help:" "$scratch/info" || fail "$name is no variable"
    done
    expect_line '^variables: 100 messages were counted'
}

names_the_rank_without_rdmud() {
    # shellcheck disable=SC2016,SC2034 # For launch, and the rank's shell.
    local rank_runner=(sh -c '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || export OMPI_MCA_btl=tcp,self; exec "$@"' -)
    launch last-word mca.btl=rdmud,tcp,self mca.btl_tcp_if_include=e0 contact_timeout=2 deadline=60
    expect_success
    expect_line 'other host: +n2 \(rank 1\)'
    expect_line 'rdmud is not running there'
}

says_which_pml_won() {
    read_words
    if [ "$component" = mtl ]; then
        launch last-word mca.pml=ob1 'mca.btl=^openib,ofi,uct'
        expect_warning 'named as the MTL' '"ob1"' '--mca pml cm --mca mtl rdmud'
    else
        launch last-word mca.pml=ucx mca.pml_ucx_tls=any mca.pml_ucx_devices=any env.UCX_TLS=tcp,self env.UCX_NET_DEVICES=e0
        expect_warning 'named as the BTL' '"ucx"' '--mca pml ob1 --mca btl rdmud,self'
    fi
}

# The program sends 100 numbers.
monitoring_sees_every_message() {
    read_words
    local group_settings=("${group_settings[@]}" "env.OMPI_MCA_pml=${setting[mca.pml]},monitoring"
        mca.pml_monitoring_enable=1 mca.pml_monitoring_enable_output=1)
    launch_program "$build/tests/mpi/variables" "$component"
    [ "$status" = 0 ] || fail "the job's status is $status"
    expect_line '^variables: 100 messages were counted'
    expect_line $'^E\t0\t1\t[0-9]+ bytes\t10[0-9] msgs sent'
    ! grep -q 'carries no messages' "$output" || fail "rdmud took monitoring for another PML"
}

refuses_another_open_mpi() {
    launch last-word "env.LD_PRELOAD=$build/tests/mpi/.libs/other_version.so" env.OTHER=open-mpi deadline=30
    [ "$status" != 0 ] || fail "the job succeeded"
    expect_line "Built for: +Open MPI v$ompi_major\."
    expect_line 'Running: +Open MPI v9.9.9$'
}

# refuses_build VARIABLE=SYMBOL CAUSE
refuses_build() {
    launch last-word "env.LD_PRELOAD=$build/tests/mpi/.libs/other_version.so" "env.$1" deadline=30
    [ "$status" != 0 ] || fail "the job succeeded"
    expect_line "Cause: +$2"
}

refuses_another_build() {
    refuses_build OTHER_OPTION=opal_built_with_cuda_support 'it was configured with CUDA'
    refuses_build OTHER_CLASS=ompi_proc_t_class 'its ompi_proc_t has [0-9]+ bytes'
}

refuses_openshmem_of_old_releases() {
    local preload=env.LD_PRELOAD=$build/tests/mpi/.libs/other_version.so:liboshmem.so.40
    job_succeeds ping-pong "$preload" env.OTHER_RELEASE=4.1.2
    launch last-word "$preload" env.OTHER_RELEASE=4.1.1 deadline=30
    [ "$status" != 0 ] || fail "the job succeeded"
    expect_line 'under OpenSHMEM only from'
}

refuses_another_wire_version() {
    launch last-word "env.LD_PRELOAD=$build/tests/mpi/.libs/other_version.so" env.OTHER=wire deadline=30
    [ "$status" != 0 ] || fail "the job succeeded"
    expect_line 'This host: +n[12] \(wire version [0-9]\)'
    expect_line 'other host: +n[12] \(wire version 77\)'
}

takes_values_as_typed() {
    read_words
    printf '%s_rdmud_%s\r\n' "$component" 'link = UDP ' "$component" 'if_include = mlx5_0:1, e1 ,' \
        "$component" 'progress=Manual' "$component" 'udp_port_range = 40000 - 40003' \
        "$component" 'buffer_size = 1M' "$component" 'udp_offload = No' >"$scratch/typed.conf"
    job_succeeds ping-pong RAILS=1 "mca.mca_base_param_files=$scratch/typed.conf"
    expect_line ' ports=e1$'
}

steps_are_timed() {
    local step
    launch both-ways datatypes report=2
    expect_success
    for step in send_reserve send_copy send_transmit send_post poll_empty poll deliver flush; do
        expect_line "^rdmud-timer: rank=0 step=$step calls=[1-9][0-9]* mean_ns=[1-9]"
    done
}
