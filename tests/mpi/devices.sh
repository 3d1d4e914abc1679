# shellcheck shell=bash
# shellcheck disable=SC2154 # output, status and setting come from job.sh.
# Tests that change the guest's devices and network, and put them back.

# A device whose port is down, with an address in the subnet of `near`.
add_dead_device() {
    trap 'rdma link delete dead; ip link delete d0' EXIT
    ip -batch - <<'COMMANDS'
link add d0 type veth peer name d1
address add 10.8.1.9/24 dev d0
COMMANDS
    rdma link add dead type rxe netdev d0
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
