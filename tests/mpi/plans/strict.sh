# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../run.
# Jobs on the strict device (tests/strict/device.c), under each of its profiles.
# The groups under sweep/ fail rdmud's calls. STRICT=all adds the tests that are too slow for every run.

# shellcheck source=tests/strict/jobs.sh
source "$RDMUD_ROOT/tests/strict/jobs.sh"
# shellcheck source=tests/strict/sweep.sh
source "$RDMUD_ROOT/tests/strict/sweep.sh"

plan_strict() {
    local side words
    for side in btl mtl; do
        words=("${btl[@]}")
        [ "$side" = btl ] || words=("${mtl[@]}" shm=0)
        words+=("${strict_words[@]}" "${brief[@]}")
        group "strict/mlx5/$side" two-hosts mlx5_tests "${words[@]}" env.RDMUD_STRICT_PROFILE=mlx5
        group "strict/efa/$side" two-hosts efa_tests "${words[@]}" env.RDMUD_STRICT_PROFILE=efa
        group "strict/srd/$side" two-hosts srd_tests "${words[@]}" env.RDMUD_STRICT_PROFILE=srd
        group "strict/minimal/$side" two-hosts minimal_tests "${words[@]}" \
            env.RDMUD_STRICT_PROFILE=minimal
    done
    words=(matching all-pairs atomics --max-size=100000 --effort=1 deadline=120
        contact_timeout=15 silence_warning=3 "${strict_words[@]}" link=)
    group sweep/verbs two-hosts verbs_sweeps "${words[@]}" env.RDMUD_STRICT_PROFILE=mlx5 rc_threshold=16
    group sweep/udp two-hosts udp_sweeps "${words[@]}" via=udp link=udp
}

# check_long NAME COMMAND...
check_long() {
    [ "${STRICT-}" != all ] || check "$@"
}

# datagram_tests CHECKER WORD...: the checker declares the first of them.
datagram_tests() {
    local ud=("${@:2}" "${unconnected[@]}") percent
    "$1" ud/loss-2 on_device lost "${pair_cases[@]}" "${window_cases[@]}" "${ud[@]}" --effort=3 \
        env.RDMUD_STRICT_LOSS=20
    check_long ud/pair on_device datagrams "${pair_cases[@]}" address-space threads \
        "${window_cases[@]}" "${ud[@]}"
    check_long ud/truncation on_device datagrams truncation-long "${ud[@]}"
    for percent in 5 20; do
        check_long "ud/loss-$percent" on_device lost "${pair_cases[@]}" threads "${window_cases[@]}" \
            "${ud[@]}" --effort=3 "env.RDMUD_STRICT_LOSS=${percent}0"
    done
    check_long ud/crowd on_device lost "${crowd_cases[@]}" ranks=8 --max-size=131072 "${ud[@]}" \
        env.RDMUD_STRICT_LOSS=10
    check_long ud/incast on_device datagrams incast "${taking_turns[@]}" "${ud[@]}"
    check_long ud/absent on_device datagrams compute-before compute-after fork all-pairs "${ud[@]}"
    check_long ud/last-word on_device lost all-to-all last-word ranks=4 "${ud[@]}" env.RDMUD_STRICT_LOSS=50
    check_long ud/compute-last on_device datagrams compute-last "${ud[@]}"
    check_long ud/manual on_device lost ping-pong both-ways flood flood-absent "${ud[@]}" \
        progress=manual env.RDMUD_STRICT_LOSS=20
    check_long ud/tiny-queues on_device datagrams both-ways flood flood-absent "${tiny_queues[@]}" \
        "${ud[@]}"
    check_long ud/contexts on_device datagrams communicators threads contexts=2 "${ud[@]}"
}

connected_tests() {
    local rc=("${connected[@]}" most.rc_failures=0) mix=(both-ways datatypes flood flood-absent address-space)
    check rc/loss-10 on_device 'lost rc_sends read_bytes written_bytes' "${pair_cases[@]}" \
        "${window_cases[@]}" "${connected[@]}" --effort=3 env.RDMUD_STRICT_LOSS=100
    check_long rc/pair on_device 'rc_sends read_bytes written_bytes wake_ups' "${pair_cases[@]}" \
        threads "${window_cases[@]}" "${rc[@]}"
    check_long rc/address-space on_device rc_sends address-space fork "${rc[@]}" most.pin_failures=0
    check_long rc/writes on_device writes_with_immediate "${mix[@]}" "${rc[@]}" rc_mode=write
    check_long rc/no-srq-or-cache on_device rc_sends "${mix[@]}" "${rc[@]}" srq=0 rcache=0
    check_long rc/contexts on_device rc_sends communicators threads both-ways "${rc[@]}" contexts=2
    check_long rc/crowd on_device rc_sends "${crowd_cases[@]}" "${rc[@]}" "${eight[@]}" rc_max=2
    # A message on a connection needs no grant, unless it is longer than these.
    check_long rc/incast on_device rc_sends incast "${rc[@]}" "${taking_turns[@]}" least.rdma_bytes= \
        least.deferred_messages=
    check_long rc/last-word on_device rc_sends both-ways last-word "${rc[@]}"
    check_long rc/compute-last on_device rc_sends both-ways compute-last "${rc[@]}"
    check_long rc/broken breaks_on_device rc_sends both-ways flood address-space windows \
        rc_threshold=16 env.RDMUD_FAULT_BREAK_AFTER=37 env.RDMUD_FAULT_BREAKS=3 least.rc_failures=1
}

mlx5_tests() {
    datagram_tests check_long rc_max=0
    connected_tests
    check odp on_device 'odp_bytes inlined extended_posts unlocked_qps' address-space windows "${connected[@]}" odp=1 most.pin_failures=0
    check_long srq-outlives-ends on_device late_flushes all-pairs ranks=4 --max-size=131072 \
        rc_threshold=16 least.rc_peers=12
}

# rdmud must find out by itself that there are no connections.
efa_tests() {
    datagram_tests check rc_threshold=16
    check strangers on_device datagrams compute-before last-word contact_timeout=30 "${unconnected[@]}"
    check_long disorder on_device 'reordered doubled' flood both-ways "${unconnected[@]}" least.duplicates=1
}

meets_over_udp() {
    # shellcheck disable=SC2016,SC2034 # The rank's shell expands it, and launch reads it.
    local rank_runner=(sh -c '[ "$OMPI_COMM_WORLD_RANK" = 0 ] ||
        export OMPI_MCA_btl_rdmud_srd=0 OMPI_MCA_mtl_rdmud_srd=0; exec "$@"' -)
    with_device launch "$@"
    expect_success
    [ "$(grep -c '^rdmud uses UDP' "$output")" = 2 ] || fail "not both ranks turned to UDP"
}

# Under `loss` the device gives up on requests, transfers among them, and says so.
srd_tests() {
    local cases=("${pair_cases[@]}" "${window_cases[@]}" --effort=3 most.rc_peers=0 least.rdma_bytes=25%)
    check pair on_device 'reordered read_bytes written_bytes' "${cases[@]}"
    check loss-5 on_device 'lost read_bytes written_bytes' both-ways flood windows --effort=3 \
        env.RDMUD_STRICT_LOSS=50
    check not-ready on_device not_ready flood-absent all-pairs ranks=4 --max-size=131072 --effort=3 \
        receive_depth=4 progress=manual
    check only-reads on_device read_bytes both-ways windows --effort=3 env.RDMUD_STRICT_PROFILE=srd-read \
        most.pin_failures=0
    check two-rails on_device 'lost read_bytes written_bytes' both-ways windows --effort=3 \
        --max-size=4194304 env.RDMUD_STRICT_PROFILE=srd-rails env.RDMUD_STRICT_LOSS=20 \
        least.striped_bytes=10% least.rdma_bytes=25%
    check turned-off-on-one-rank meets_over_udp both-ways windows --effort=3 link=
    check turned-off on_device doubled flood both-ways --effort=3 srd=0 "${unconnected[@]}"
    check_long lossy-pair on_device lost "${cases[@]}" threads address-space env.RDMUD_STRICT_LOSS=100
    check_long crowd on_device read_bytes "${crowd_cases[@]}" incast ranks=8 --max-size=131072
    check_long strangers on_device datagrams compute-before compute-after last-word
    check_long tiny-queues on_device read_bytes both-ways flood windows "${tiny_queues[@]}"
    check_long contexts on_device read_bytes communicators threads both-ways contexts=2
    check_long no-rdma on_device datagrams both-ways windows rc_max=0 "${unconnected[@]}" most.pinned_bytes=0
}

minimal_tests() {
    datagram_tests check_long rc_max=0
    connected_tests
    check_long other-lid on_device 'datagrams rc_sends' both-ways flood "${connected[@]}" \
        source_path_bits=3 pkey=0x12 most.rc_failures=0
}

# The first of each group show that the sweep finds what it looks for.
verbs_sweeps() {
    check finds-broken-rule fault_gives 'BAD: broke a rule' 'under the profile mlx5: object_in_use' \
        ibv_destroy_qp@ 0 1 1 16 "${btl[@]}"
    check no-cq fault_gives 'carried on' 'uses UDP' ibv_create_cq@ all 1 0 0 "${mtl[@]}"
    check no-device-list fault_gives 'carried on' 'cannot list the RDMA devices' \
        ibv_get_device_list@ all 1 0 0 "${btl[@]}"
    check unreadable-gids fault_gives ended 'cannot read the GID table' _ibv_query_gid_ex@ all 1 0 0 \
        "${btl[@]}" link=verbs
    check refused-send fault_gives 'carried on' link=verbs ibv_post_send@ 0 40 3 0 "${mtl[@]}"
    check failed-poll fault_gives 'carried on' 'cannot poll an adapter' ibv_poll_cq@ 0 1 3 0 "${btl[@]}"
    check no-wake-up fault_gives 'carried on' 'cannot have an adapter wake' ibv_req_notify_cq@ all 1 0 0 \
        "${btl[@]}" link=verbs passive-target
    check_long btl every_call_may_fail "${btl[@]}" odp=1 least.rdma_bytes=1
    check_long mtl every_call_may_fail "${mtl[@]}" least.rdma_bytes=1
    check_long minimal every_call_may_fail "${btl[@]}" env.RDMUD_STRICT_PROFILE=minimal rc_mode=write \
        least.rdma_bytes=1
    check_long contexts every_call_may_fail "${mtl[@]}" communicators contexts=2
    check_long efa every_call_may_fail "${mtl[@]}" env.RDMUD_STRICT_PROFILE=efa
    check_long srd every_call_may_fail "${btl[@]}" env.RDMUD_STRICT_PROFILE=srd least.rdma_bytes=1
}

udp_sweeps() {
    check finds-leak fault_gives 'BAD: leaked' 'leaked mapping from mmap@' munmap@ 0 1 1 0 "${mtl[@]}" hosts=1
    check no-mtu fault_gives ended 'cannot ask for its MTU' ioctl@ all 1 0 0 "${btl[@]}"
    check deaf fault_gives waits 'cannot receive from a UDP socket' recvmsg@ 0 1 0 0 "${mtl[@]}" \
        contact_timeout=0
    check short-of-memory fault_gives 'carried on' 'cannot get memory' malloc@ all 1 100 0 "${btl[@]}"
    check no-memory fault_gives ended 'BTL ran out of memory' malloc@ all 1 0 0 "${btl[@]}" contact_timeout=0
    check window-without-peer first_fault_in rdmud_peer_table_add calloc ended 'A window was accessed' "${btl[@]}"
    check_long btl every_call_may_fail "${btl[@]}"
    check_long mtl every_call_may_fail "${mtl[@]}"
    check_long shm every_call_may_fail "${mtl[@]}" hosts=1 least.shm_bytes=1
    check_long modes every_call_may_fail "${mtl[@]}" modes datatypes buffered-restarts --pause=0.2
    check_long crowd every_call_may_fail "${mtl[@]}" shm=0 ranks=10 --max-size=1000
}
