# Reads the "cases: resources" lines of a soak, and exits 1 unless those of all `ranks` are flat.
#
# The first half is left to the free lists, which grow to the worst moment that they have seen. A
# leak lifts even the lowest sample, so the lowest of the last quarter is compared with the highest
# of the second. Only bytes are allowed to rise at all.

BEGIN {
    FEWEST_ROUNDS = 12
    key_count = split("rdmud_bytes heap_bytes resident_bytes mappings descriptors threads", keys)
    allowance["rdmud_bytes"] = 256 * 1024
    allowance["heap_bytes"] = allowance["resident_bytes"] = 1024 * 1024
    # Each round opens a window, and osc/rdma never gives a window's fragment back.
    per_round["heap_bytes"] = per_round["resident_bytes"] = 33 * 1024
}

$1 == "cases:" && $2 == "resources" {
    rank = substr($3, 6)
    rounds[rank]++
    for (i = 5; i <= NF; i++) {
        split($i, pair, "=")
        sample[rank, pair[1], rounds[rank]] = pair[2] + 0
    }
}

# The highest sample between two fractions of the run, or for a sign of -1 the lowest.
function extreme(rank, key, from, to, sign,    round, best) {
    best = sample[rank, key, int(to * rounds[rank])]
    for (round = int(from * rounds[rank]) + 1; round < to * rounds[rank]; round++) {
        if (sign * sample[rank, key, round] > sign * best) {
            best = sample[rank, key, round]
        }
    }
    return best
}

function judge(rank, key,    early, late, is_flat) {
    early = extreme(rank, key, 0.25, 0.5, 1)
    late = extreme(rank, key, 0.75, 1, -1)
    is_flat = early > 0 && late <= early + allowance[key] + per_round[key] * rounds[rank] / 4
    printf "rank %d, %d rounds: %s went from %.0f to %.0f%s\n", rank, rounds[rank], key, early, late,
           is_flat ? "" : ": NOT FLAT"
    faults += !is_flat
}

END {
    for (rank = 0; rank < ranks; rank++) {
        if (rounds[rank] < FEWEST_ROUNDS) {
            print "rank " rank " finished " (rounds[rank] + 0) " rounds, too few to judge"
            faults++
            continue
        }
        for (k = 1; k <= key_count; k++) {
            judge(rank, keys[k])
        }
    }
    exit faults > 0
}
