# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# The summary of a job, which rank 0 prints.

plan_summary() {
    group summary/btl two-hosts btl_summary_tests "${btl[@]}" via=udp summary=1 "${brief[@]}"
    group summary/mtl two-hosts mtl_summary_tests "${mtl[@]}" via=udp summary=1 "${brief[@]}"
}

btl_summary_tests() {
    check clean summary_adds_up
    check some-ranks summary_leaves_out '1|4|6' 5
    check not-rank-0 summary_needs_rank_0
    check one-port summary_names_the_rank_without_a_port
    check no-port summary_names_ranks_without_a_port
}

mtl_summary_tests() {
    check loss summary_counts_loss
    check dead-port summary_names_the_symptom
}

# summary_is LINES: the last job succeeded, and its summary has so many lines.
summary_is() {
    expect_success
    [ "$(grep -c '^rdmud-summary: ' "$output")" = "$1" ] || fail "the summary does not have $1 lines"
}

# is_near FIGURE EXACT PERCENT
is_near() {
    awk "BEGIN { exit !($1 >= $2 * (1 - $3 / 100) && $1 <= $2 * (1 + $3 / 100)) }" ||
        fail "the summary says $1, and the ranks' reports $2"
}

# Six is no power of two, so the tree is incomplete.
summary_adds_up() {
    launch all-pairs both-ways ranks=6
    summary_is 4
    expect_line '^rdmud-summary: links: udp on 6 of 6 ranks$'
    expect_line '^rdmud-summary: nothing needs attention$'
    is_near "$(sed -n 's/^rdmud-summary: moved: \(.*\) MB over the network, 0% .*/\1e6/p' "$output")" \
        "$(total sent_bytes)" 1
}

summary_counts_loss() {
    launch all-pairs both-ways ranks=4 LOSS=50 OFFLOAD=off
    summary_is 5
    expect_line '^rdmud-summary: links: udp on 4, shm on 4 of 4 ranks$'
    expect_line '^rdmud-summary: moved: .* [kM]B through shared memory$'
    expect_line '^rdmud-summary: lost: [0-9]+ of [0-9]+ datagrams \([3-6](\.[0-9]+)?%\)$'
    expect_line '^rdmud-summary: attention: packets were lost.* rank [0-3] on n[12]\)$'
    expect_line '^rdmud-summary: +cure: .*rdmud-check'
    is_near "$(awk '$2 == "lost:" { print $3 }' "$output")" "$(repairs)" 5
}

summary_names_the_symptom() {
    launch ping-pong RAILS=1 DEAD=e0
    expect_success
    expect_line "^rdmud-summary: attention: traffic moved .*: path_changes=$(total path_changes) "
    ! grep 'nothing needs attention' "$output" || fail "the summary contradicts itself"
}

# launch_without_summary 'RANK|RANK...': eight ranks, of which those do not ask for it.
launch_without_summary() {
    # shellcheck disable=SC2034 # For launch.
    local rank_runner=(sh -c "case \$OMPI_COMM_WORLD_RANK in $1) ;; *) export OMPI_MCA_btl_rdmud_summary=1 ;; esac
        exec \"\$@\"" -)
    launch last-word ranks=8 summary= deadline=60
}

# summary_leaves_out 'RANK|RANK...' REMAINING: the ranks below those in the tree are still counted.
summary_leaves_out() {
    launch_without_summary "$1"
    summary_is 5
    expect_line "^rdmud-summary: links: udp on $2 of $2 ranks\$"
    expect_line '^rdmud-summary: lost: unknown'
    expect_line "leaves out $((8 - $2)) of the job's 8 ranks"
}

# Rank 0 asks for UDP, and has to find without waiting that the other rank has no address.
summary_names_the_rank_without_a_port() {
    # shellcheck disable=SC2016,SC2034 # For launch, and the rank's shell.
    local rank_runner=(sh -c '[ "$OMPI_COMM_WORLD_RANK" = 1 ] || export OMPI_MCA_btl_rdmud_link=udp; exec "$@"' -)
    launch last-word 'mca.btl=^openib,ofi,uct' if_include=e0 deadline=60
    expect_success
    expect_line '^rdmud-summary: attention: rdmud had no port.*\(only rank 1 on n2\)$'
}

summary_needs_rank_0() {
    launch_without_summary 0
    summary_is 0
}

# Unasked and without an adapter, rdmud leaves the job to btl/tcp.
summary_names_ranks_without_a_port() {
    launch last-word 'mca.btl=^openib,ofi,uct' if_include=mlx9_9
    summary_is 5
    expect_line '^rdmud-summary: links: used by none of 2 ranks$'
    expect_line '^rdmud-summary: attention: rdmud had no port.*\(such as rank 0 on n1\)$'
}
