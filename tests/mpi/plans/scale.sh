# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# The memory that rdmud holds in a real job, for each peer and at its worst.

plan_scale() {
    group scale/btl two-hosts scale_tests "${btl[@]}" via=udp
    group scale/mtl two-hosts scale_tests "${mtl[@]}" via=udp shm=0
}

scale_tests() {
    local crowded=(all-to-all incast)
    [[ $group_name != */mtl ]] || crowded+=(packed-scatter) # ob1 decides how much the BTL packs
    check 64-ranks crowd_is_lean 64 "${crowded[@]}" --max-size=8192 --effort=25 --pause=0.5
    check floods job_is_lean flood flood-absent --effort=15 --pause=0.5
}

# figure_of KEY: the largest that the last job printed.
figure_of() {
    sed -n "s/^cases: $1=//p" "$output" | sort -n | tail -n 1 | grep . || fail "no $1 was printed" >&2
}

# job_is_lean WORD...: no rank ever holds more than 16 MiB.
job_is_lean() {
    local peak
    watched_job_succeeds "$@" peak-memory
    peak=$(figure_of peak_bytes)
    ((peak > 1 << 20)) || fail "the watch saw only $peak bytes, less than the links' own buffers"
    ((peak <= 16 << 20)) || fail "a rank held $peak bytes"
}

# crowd_is_lean RANKS WORD...: the same, and a peer takes at most 256 bytes: what it adds to the start
# of a job of four, what meeting it adds, and two pointers in the engine's table at its emptiest.
crowd_is_lean() {
    local few many contact each
    watched_job_succeeds idle-peers ranks=4
    few=$(figure_of start_bytes)
    # A daemon that is crowded off its core misses ranks' goodbyes. The test sees each one finish.
    job_is_lean idle-peers "ranks=$1" mca.orte_allowed_exit_without_sync=1 "${@:2}"
    many=$(figure_of start_bytes)
    contact=$(figure_of contact_bytes)
    each=$(((many - few) / ($1 - 4) + contact + 16))
    echo "bytes for each idle peer: $each"
    ((each > 100 && each <= 256)) || fail "an idle peer takes $each bytes"
}
