# shellcheck shell=bash
# shellcheck disable=SC2154 # output, status and setting come from job.sh.
# Tests that change the guest's devices and network, and put them back.

# gid_index_of DEVICE A.B.C.D: waits for the kernel, which fills the table in its own time.
gid_index_of() {
    local wanted gid index attempt
    # shellcheck disable=SC2086 # One argument for each byte.
    printf -v wanted '0000:0000:0000:0000:0000:ffff:%02x%02x:%02x%02x' ${2//./ }
    for ((attempt = 0; attempt < 300; attempt++)); do
        for index in {0..9}; do
            read -r gid 2>/dev/null <"/sys/class/infiniband/$1/ports/1/gids/$index" || continue
            [ "$gid" != "$wanted" ] || { echo "$index" && return; }
        done
        sleep 0.1
    done
    fail "$1 has no GID for $2" >&2
}

# A device whose port is down, with an address in the subnet of `near`.
add_dead_device() {
    trap 'rdma link delete dead; ip link delete d0' EXIT
    ip -batch - <<'COMMANDS'
link add d0 type veth peer name d1
address add 10.8.1.9/24 dev d0
COMMANDS
    rdma link add dead type rxe netdev d0
}

remove_routed_network() {
    local device
    for device in dead near far; do
        rdma link delete "$device" || true
    done
    printf '%s\n' 'link delete '{d0,n0,f0} 'netns delete router' | ip -force -batch -
}

# The devices `near` (10.8.1.1, MTU 9000) and `far` (10.8.2.1, MTU 1500), with a router between
# them. Far's GID table has another network's address first, and then a hole.
build_routed_network() {
    add_dead_device
    trap remove_routed_network EXIT
    ip -batch - <<'COMMANDS'
netns add router
link add n0 mtu 9000 up type veth peer name n1 mtu 9000 netns router
link add f0 mtu 1500 up type veth peer name f1 mtu 1500 netns router
address add 10.8.1.1/24 dev n0
address add 10.7.1.1/24 dev f0
address add 10.7.2.1/24 dev f0
address add 10.8.2.1/24 dev f0
route add 10.8.2.1 via 10.8.1.254 dev n0
route add 10.8.1.1 via 10.8.2.254 dev f0
COMMANDS
    ip -netns router -batch - <<'COMMANDS'
address add 10.8.1.254/24 dev n1
address add 10.8.2.254/24 dev f1
link set n1 up
link set f1 up
COMMANDS
    ip netns exec router sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
    echo 1 | tee /proc/sys/net/ipv4/conf/{n0,f0}/accept_local >/dev/null
    rdma link add near type rxe netdev n0
    rdma link add far type rxe netdev f0
    [ "$(gid_index_of near 10.8.1.1)" != "$(gid_index_of far 10.8.2.1)" ] ||
        fail "the GID tables do not differ"
    ip address delete 10.7.2.1/24 dev f0
}

# Once the job is under way, takes far's link and address away for three seconds. Until then
# the router is slow, so that the job cannot finish first.
interrupt_far_link() {
    local packets=0 before
    before=$(gid_index_of far 10.8.2.1)
    while ((packets < 1000)); do
        sleep 0.1
        read -r packets </sys/class/net/f0/statistics/rx_packets
    done
    printf '%s\n' 'link set f0 down' 'address delete 10.8.2.1/24 dev f0' | ip -batch -
    tc -netns router qdisc delete dev f1 root
    sleep 3
    ! grep -q '^cases: rank=' "$scratch/output" || fail "the job did not need the link"
    printf '%s\n' 'address add 10.8.2.1/24 dev f0' 'link set f0 up' \
        'route add 10.8.1.1 via 10.8.2.254 dev f0' | ip -batch -
    [ "$(gid_index_of far 10.8.2.1)" != "$before" ] || fail "the address kept its GID index"
}

# rides_out_outage WORD...: each rank's subnet leads it to one live device, without a word. There
# is no UDP to fall back on.
rides_out_outage() {
    local interrupter
    build_routed_network
    tc -netns router qdisc add dev f1 root netem rate 8mbit
    interrupt_far_link &
    interrupter=$!
    # shellcheck disable=SC2064 # The number is known now, and not when the trap runs.
    trap "kill $interrupter 2>/dev/null || true; remove_routed_network" EXIT
    job_succeeds "$@" devices=10.8.1.0/24,10.8.2.0/24 link=verbs silence_warning=300 \
        mca.mpi_yield_when_idle=1 least.retransmits=1
    (($(</sys/class/net/f0/statistics/rx_packets) >= 1000)) || fail "the router carried too little"
    wait "$interrupter" || fail "the outage did not go as planned"
}

# Index 0 is link-local. The state of a port explains more than its table does.
names_bad_ports() {
    add_dead_device
    launch last-word devices= if_include=dead,rxe0 gid_index=0
    expect_error guest "dead:1: the port's state is down" \
        'rxe0:1: GID index 0 is link-local[^:]*:[^:]*:[^:]*valid: 1 \(v2 10\.9\.0\.1\)'
}

# ignores_unreadable_nodes WORD...: a mount without devices forbids them to root too.
ignores_unreadable_nodes() {
    mount --bind -o nodev /dev/infiniband /dev/infiniband
    trap 'umount /dev/infiniband' EXIT
    launch last-word "$@" report=
    expect_success
    expect_silence
    "$build/stage/bin/rdmud-info" 2>&1 | tr -s ' \n' ' ' | grep 'Permission denied.*/dev/infiniband/uverbs' ||
        fail "the cause is not to be had"
}

# explains_memlock WORD...: the words confine the limit to one rank.
explains_memlock() {
    launch last-word "$@" env.RDMUD_FAULT_MEMLOCK=16384 link=verbs
    expect_error 'Host: guest' 'at least [0-9]+ bytes must be pinned' 'limit is 16384' \
        'LimitMEMLOCK=infinity in the systemd unit of slurmd'
    [ "$(grep -c 'rdmud was asked for' "$output")" = 1 ] || fail "it was said more than once"
}

# polls_during_slow_calls WORD...: the words make a connection, which is broken early on.
polls_during_slow_calls() {
    local call
    job_survives_fault break "$@" env.RDMUD_FAULT_HOLD=100 env.RDMUD_FAULT_BREAK_AFTER=5
    for call in ah qp rtr destroy; do
        [ "$(grep -c "^verbs_faults: .* injected=held-$call" "$output")" = 2 ] ||
            fail "not both ranks were held at: $call"
    done
}
