# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# No setting and no shortage lets a message be overtaken.

plan_order() {
    group order/btl two-hosts btl_order_tests "${btl[@]}" via=udp
    group order/mtl two-hosts mtl_order_tests "${mtl[@]}" via=udp
}

btl_order_tests() {
    local most
    for most in 1 64; do
        check "lists-of-$most" job_succeeds order-contiguous order-strided both-ways datatypes \
            "${brief[@]}" "free_list_max=$most"
        check "threads/lists-of-$most" job_succeeds order-threads "free_list_max=$most" contexts=2
    done
    check tied-with-tcp tie_keeps_order
    check waiting-sends waiting_sends_are_bounded
    check copied-sends job_succeeds copied-sends free_list_max=1 progress=manual
    check out-of-memory lack_of_memory_ends_the_job
    if [ "$ompi_major" != 4 ]; then
        check extended-cid job_succeeds order-extended-cid contexts=2 ranks=6
    fi
}

mtl_order_tests() {
    local streams=(order-contiguous order-strided order-threads contexts=2)
    check udp job_succeeds "${streams[@]}" mca.btl_rdmud_free_list_max=1
    check shm job_succeeds "${streams[@]}" mca.btl_rdmud_free_list_max=64 via=shm hosts=1 \
        unexpected_budget=65536
}

tie_keeps_order() {
    launch order-synchronous mca.btl=rdmud,tcp,self exclusivity=100 latency=100 mca.btl_tcp_latency=100
    expect_success
    expect_silence
}

waiting_sends_are_bounded() {
    local name bytes
    watched_job_succeeds waiting-sends free_list_max=4
    for name in waiting_bytes kept_bytes; do
        bytes=$(figure_of "$name")
        ((bytes > 1 << 20 && bytes <= 16 << 20)) || fail "$name is $bytes"
    done
}

lack_of_memory_ends_the_job() {
    launch sends-beyond-memory free_list_max=4
    [ "$status" != 0 ] || fail "the job succeeded"
    expect_line 'rdmud BTL ran out of memory'
}
