# Says of each target that was measured whether it is met. The second file is the targets table.

function verdict(median, bound,    part) {
    split(bound, part, " ")
    if (part[1] != "<=" && part[1] != ">=") {
        return "bad bound"
    }
    return (part[1] == "<=" ? median <= part[2] + 0 : median >= part[2] + 0) ? "met" : "MISSED"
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
