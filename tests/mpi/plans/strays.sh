# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# Packets that reach a job's port and are not its own; ../strays.c says which.

plan_strays() {
    group strays/btl two-hosts stray_tests "${btl[@]}"
    group strays/mtl two-hosts stray_tests "${mtl[@]}"
}

stray_tests() {
    check counted-and-dropped strays_are_counted
}

# sent_by_program stray|malformed
sent_by_program() {
    echo $(($(sed -n "s/^strays: .* $1=\([0-9]*\).*/\1/p" "$output" | paste -s -d +)))
}

strays_are_counted() {
    local port=40000 kind other_program
    read_words
    # shellcheck disable=SC2034 # For launch.
    other_program=("$build/tests/mpi/strays" "$component" "$port" "$scratch")
    for kind in earlier later; do
        launch "udp_port_range=$port" OFFLOAD=off
        [ "$status" = 0 ] || fail "the $kind job's status is $status"
    done
    ! grep -Ev '^(strays|rdmud): rank=' "$output" || fail "the job printed more than its results"
    for kind in stray malformed; do
        (($(sent_by_program "$kind") > 1000)) || fail "too few $kind packets were sent"
        (($(total "${kind}_packets") == $(sent_by_program "$kind"))) ||
            fail "the reports do not count every $kind packet"
    done
    (($(total peers) <= 4)) || fail "a stray packet's sender became a peer"
}
