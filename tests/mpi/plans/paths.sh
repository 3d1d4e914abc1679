# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# Finding the right path with no flags, striping, and moving between rails.

plan_paths() {
    group paths/btl two-hosts path_tests "${btl[@]}" via=udp "${brief[@]}"
    group paths/mtl two-hosts path_tests "${mtl[@]}" via=udp "${brief[@]}"
    group paths/verbs rxe verbs_path_tests via=verbs "${emulated[@]}" devices=
}

path_tests() {
    local rails=(RAILS=2 'if_include=e1,e2' --max-size=8388608)
    check docker-bridge job_succeeds both-ways BRIDGE=docker0 most.path_changes=0
    check innocent-bridge job_succeeds both-ways BRIDGE=a0 most.path_changes=0
    check dead-first-port job_succeeds all-pairs ranks=4 shm=0 RAILS=1 DEAD=e0 least.path_changes=4
    check one-subnet job_succeeds both-ways "${rails[@]}" SUBNETS=one
    check striped job_succeeds both-ways windows "${rails[@]}" least.striped_bytes=20% most.path_changes=0
    check one-rail-asked job_succeeds both-ways "${rails[@]}" max_rails=1 most.striped_bytes=0
    check second-rail-dead job_succeeds both-ways "${rails[@]}" DEAD=e2 most.striped_bytes=0
    check first-rail-fails leaves_a_rail_and_returns "${rails[@]}" OUTAGE=e1,3MB
    check second-rail-fails job_succeeds both-ways windows "${rails[@]}" OUTAGE=e2,100 \
        least.striped_bytes=1 least.pings=12
    check outage job_succeeds both-ways datatypes RAILS=1 if_include=e1 OUTAGE=e1,1.5 least.pings=10
    check black-hole narrows_with_a_warning
    check nearest-port takes_the_nearest_port
}

verbs_path_tests() {
    check btl/rail-fails survives_losing_a_verbs_rail "${btl[@]}"
    check mtl/rail-fails survives_losing_a_verbs_rail "${mtl[@]}" shm=0
    check btl/no-adapter falls_to_udp_for_one_peer "${btl[@]}"
    check mtl/no-adapter falls_to_udp_for_one_peer "${mtl[@]}" shm=0
}

# The job cannot send what ends the outage without leaving the rail. Its pauses then outlast a second
# of ARP and two reviews of the rail, by a second.
leaves_a_rail_and_returns() {
    launch both-ways compute-after{,,,,,} both-ways "$@" report=2 least.path_changes=4
    expect_success
    expect_reports
    [ "$(grep -c '^rdmud-peers: .* port=e1 ' "$output")" = 2 ] || fail "the traffic did not return"
}

narrows_with_a_warning() {
    launch both-ways datatypes flood MTU=9000 LARGEST=1480 OFFLOAD=off least.mtu_reductions=1
    expect_success
    expect_reports
    expect_warning 'drops large packets' '\<n1\>' '\<n2\>' 'MTU 1472'
}

# In the topology, the interface that is listed second hangs off the socket with the ranks' cores.
takes_the_nearest_port() {
    local rails=(RAILS=2 SUBNETS=one 'if_include=e1,e2' max_rails=1)
    # shellcheck disable=SC2034 # For launch: hwloc reads the topology with a plugin.
    local without_delays=(env)
    taskset -pc 0,1 "$BASHPID" || cannot_run "cores 0 and 1 are not ours to use"
    job_succeeds ping-pong "${rails[@]}"
    [ "$(grep -c ' ports=e1$' "$output")" = 2 ] || fail "the first port is not the usual choice"
    job_succeeds ping-pong "${rails[@]}" "env.HWLOC_XMLFILE=$RDMUD_ROOT/tests/link/two-sockets.xml"
    [ "$(grep -c ' ports=e2$' "$output")" = 2 ] || fail "the nearest port was not taken"
}

# Each rank has a device on either of two cables. The first cable goes dead while both carry RDMA.
survives_losing_a_verbs_rail() {
    local end
    trap 'rdma link delete rxe2; rdma link delete rxe3; ip link delete v2' EXIT
    ip link add v2 mtu "$(</sys/class/net/v0/mtu)" type veth peer name v3 mtu "$(</sys/class/net/v0/mtu)"
    for end in 2 3; do
        ip address add "10.9.1.$end/24" dev "v$end"
        echo 1 >"/proc/sys/net/ipv4/conf/v$end/accept_local"
        ip link set "v$end" up
    done
    rdma link add rxe2 type rxe netdev v2
    rdma link add rxe3 type rxe netdev v3
    {
        until (($(</sys/class/net/v2/statistics/rx_bytes) > 3000000)); do sleep 0.2; done
        tc qdisc replace dev v0 root netem loss 100%
    } >/dev/null 2>&1 &
    job_succeeds address-space both-ways address-space "$@" 'devices=rxe0 rxe2,rxe1 rxe3' rc_threshold=16 \
        least.rc_opened=4 least.striped_bytes=10% least.rdma_bytes=25% least.path_changes=2
}

# The second rank is given no verbs port, as on a host without an adapter.
falls_to_udp_for_one_peer() {
    launch both-ways "$@" 'devices=v0,lo' via=udp
    expect_success
    expect_reports
    expect_warning 'uses UDP' 'rank 1' 'no verbs port'
    launch last-word "$@" 'devices=v0,lo' link=verbs
    expect_error 'no port to use' 'link: verbs'
}
