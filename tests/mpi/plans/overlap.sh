# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../run.
# The MTL's helper thread matches and moves messages while the program is outside MPI.

overlap_cases=(overlap-receiver overlap-both overlap-again overlap-order overlap-packing)
overlap_races=(overlap-races --effort=50 progress_interval=50 least.helper_matches=10)

plan_overlap() {
    local strict=("${mtl[@]}" shm=0 "${strict_words[@]}" env.RDMUD_STRICT_PROFILE=mlx5)
    group overlap/udp two-hosts udp_overlap_tests "${mtl[@]}" via=udp
    group overlap/shm two-hosts shm_overlap_tests "${mtl[@]}" via=shm hosts=1
    group overlap/strict two-hosts strict_overlap_tests "${strict[@]}"
}

helper_watch() {
    echo "$build/tests/mpi/.libs/helper_watch.so"
}

# overlaps WORD...: the job succeeds, and its helpers call nothing in Open MPI.
overlaps() {
    job_succeeds "env.LD_PRELOAD=$(helper_watch)" "$@"
}

# overlaps_on_device 'COUNT...' WORD...
overlaps_on_device() {
    local ahead_of_device
    # shellcheck disable=SC2034 # on_device reads it.
    ahead_of_device=$(helper_watch):
    on_device "$@"
}

udp_overlap_tests() {
    check clean overlaps "${overlap_cases[@]}"
    check loss-2 overlaps "${overlap_cases[@]}" LOSS=20 contexts=2
    check races overlaps "${overlap_races[@]}"
    # Only prefixes are reassembled, and one that is dropped is sent again.
    check prefix/used job_succeeds posted-large least.reassembled_bytes=60% most.sent_bytes=101%
    check prefix/paused job_succeeds late-large most.sent_bytes=105%
}

shm_overlap_tests() {
    check single-copy overlaps "${overlap_cases[@]}"
    check ring overlaps "${overlap_cases[@]}" single_copy=0
    check races overlaps "${overlap_races[@]}"
    check ring-races overlaps "${overlap_races[@]}" single_copy=0 shm_size=65536 --effort=30
}

strict_overlap_tests() {
    local rc=("${connected[@]}" least.rc_packets=1 most.rc_failures=0 most.pin_failures=0)
    check ud overlaps_on_device datagrams "${overlap_cases[@]}" rc_max=0
    check rc overlaps_on_device read_bytes "${overlap_cases[@]}" "${rc[@]}" least.rdma_bytes=90%
    check rc-races overlaps_on_device read_bytes "${overlap_races[@]}" "${rc[@]}" --effort=30 \
        least.rdma_bytes=1
    check pins-seldom reused_buffer_is_pinned_seldom "${rc[@]}"
}

# The helper pins without the cache, so the program must pin a receive buffer that recurs. Each rank
# has 36 large messages, and a cache that only the sender used would save no more than those.
reused_buffer_is_pinned_seldom() {
    local uncached
    overlaps_on_device read_bytes overlap-again "$@" rcache=0
    uncached=$(device_total registrations)
    rm "$scratch/counts"
    overlaps_on_device read_bytes overlap-again "$@"
    ((uncached - $(device_total registrations) > 50)) || fail "the buffer was pinned again and again"
}
