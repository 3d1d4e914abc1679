# The demo's table: latency and bandwidth by size, for the two transports of one network.

# The ratio is the quotient of the two figures as printed, so that a reader can check it.
function print_pair(row,    ours, theirs) {
    ours = median_text(transports[network, 1] " " network " " row, "-")
    theirs = median_text(transports[network, 2] " " network " " row, "-")
    printf "   %9s %9s %7s", ours, theirs, ours + 0 && theirs + 0 ? number(ours / theirs) "x" : "-"
}

END {
    network = networks[1]
    columns = sprintf("   %9s %9s %7s", transports[network, 1], transports[network, 2], "ratio")
    printf "%7s%30s%30s\n", "", "Latency, us", "Bandwidth, MB/s"
    printf "%7s%s%s\n", "Size", columns, columns
    for (r = 1; r <= row_count[network]; r++) {
        split(rows[network, r], part, " ")
        if (part[1] == "latency") {
            printf "%7s", size_text(part[2])
            print_pair("latency " part[2])
            print_pair("bandwidth " part[2])
            print ""
        }
    }
}
