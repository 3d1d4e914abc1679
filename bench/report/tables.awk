# Prints a table of medians and ratios for each network. The second file is the networks table.

{ baseline_of[$1] = $6 }

function print_label(row,    part) {
    split(row, part, " ")
    printf "%-20s %7s %-7s", part[1], part[1] ~ /^(match|hpcc|lammps|gromacs)-/ ? part[2] : size_text(part[2]), unit_of[row]
}

function print_cell(key, reference) {
    printf " %9s %6s", median_text(key, reference), spread_text(key, reference)
}

function print_heading(title, network, with_ratios,    t) {
    printf "\n%-36s", title
    for (t = 1; t <= transport_count[network]; t++) {
        printf " %16s", transports[network, t]
    }
    for (t = 2; with_ratios && t <= transport_count[network]; t++) {
        printf " %16s", "to " transports[network, t]
    }
    print ""
}

function print_network(network,    r, t, figure) {
    print_heading(network, network, 1)
    for (r = 1; r <= row_count[network]; r++) {
        figure = " " network " " rows[network, r]
        print_label(rows[network, r])
        for (t = 1; t <= transport_count[network]; t++) {
            print_cell(transports[network, t] figure, "-")
        }
        for (t = 2; t <= transport_count[network]; t++) {
            print_cell(transports[network, 1] figure, transports[network, t] figure)
        }
        print ""
    }
}

function print_against_baseline(network, baseline,    r, t, row) {
    print_heading(network ", to " baseline, network, 0)
    for (r = 1; r <= row_count[network]; r++) {
        row = rows[network, r]
        print_label(row)
        for (t = 1; t <= transport_count[network]; t++) {
            print_cell(transports[network, t] " " network " " row,
                       transports[network, t] " " baseline " " row)
        }
        print ""
    }
}

END {
    for (n = 1; n <= network_count; n++) {
        print_network(networks[n])
        if (baseline_of[networks[n]] in row_count) {
            print_against_baseline(networks[n], baseline_of[networks[n]])
        }
    }
    if (rounds) {
        printf "\nMedians of %d round%s, +- half the interquartile range.\n", rounds, rounds == 1 ? "" : "s"
        print "Ratios are taken within each round; \"to\" divides the first transport by another."
    }
}
