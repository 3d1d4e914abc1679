# Says of each target that was measured whether it is met. The second file is the targets table.

function verdict(median, bound,    part) {
    split(bound, part, " ")
    if (part[1] != "<=" && part[1] != ">=") {
        return "bad bound"
    }
    return (part[1] == "<=" ? median <= part[2] + 0 : median >= part[2] + 0) ? "met" : "MISSED"
}

function at_size(key, bytes) {
    sub(/\*$/, bytes, key)
    return key
}

# The size whose median stands worst against the bound, or "" if none was measured.
function worst_size(key, reference, bound,    figure, r, row, sorted, count, badness, worst, bytes) {
    split(key, figure, " ")
    for (r = 1; (figure[2], r) in rows; r++) {
        split(rows[figure[2], r], row, " ")
        count = row[1] == figure[3] ? collect(at_size(key, row[2]), at_size(reference, row[2]), sorted) : 0
        if (count == 0) {
            continue
        }
        badness = quantile(sorted, count, 0.5) * (bound ~ /^<=/ ? 1 : -1)
        if (bytes == "" || badness > worst) {
            worst = badness
            bytes = row[2]
        }
    }
    return bytes
}

$2 ~ /\*$/ {
    size = worst_size($2, $3, $4)
    $1 = $1 ", worst at " size_text(size)
    $2 = at_size($2, size)
    $3 = at_size($3, size)
}

{
    count = collect($2, $3, sorted)
    if (count == 0) {
        unmeasured++
        next
    }
    if (!printed++) {
        print "\nTargets"
    }
    printf "%-48s %8s %-6s  %-7s %s\n", $1, median_text($2, $3), spread_text($2, $3), $4,
           verdict(quantile(sorted, count, 0.5), $4)
}

END {
    if (printed && unmeasured) {
        print "Not measured in this run: " unmeasured " more."
    }
}
