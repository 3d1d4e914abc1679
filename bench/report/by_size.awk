# The demo's table: latency and bandwidth by size, for the two transports of one network.

function print_pair(row,    ours, theirs) {
    ours = transports[network, 1] " " network " " row
    theirs = transports[network, 2] " " network " " row
    printf "   %9s %9s %7s", median_text(ours, "-"), median_text(theirs, "-"), median_text(ours, theirs)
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
