# Loads figures.tsv, the first file, for the program named after this one, and does its statistics.
# A figure's key is "transport network metric bytes".
#   networks[1..n], transports[network, 1..n], rows[network, 1..n]: in order of appearance, with n
#   in network_count, transport_count[network] and row_count[network]; a row is "metric bytes"

BEGIN { FS = "\t" }

NR == FNR {
    if (FNR > 1) {
        load($1, $2, $3, $4 " " $5, $6, $7)
    }
    next
}

function load(round, network, transport, row, figure, unit) {
    if (!(network in row_count)) {
        networks[++network_count] = network
    }
    if (!listed[network, transport]++) {
        transports[network, ++transport_count[network]] = transport
    }
    if (!listed[network, row]++) {
        rows[network, ++row_count[network]] = row
    }
    unit_of[row] = unit
    value[transport " " network " " row, round] = figure + 0
    if (round > rounds) {
        rounds = round + 0
    }
}

# Fills sorted[1..n] with the figure of each round, divided by that round's `reference` unless
# that is "-", and returns n. Dividing within a round cancels the machine's slower drifts.
function collect(key, reference, sorted,    round, count, x, i) {
    for (round = 1; round <= rounds; round++) {
        if (!((key, round) in value)) {
            continue
        }
        x = value[key, round]
        if (reference != "-") {
            if (!((reference, round) in value) || value[reference, round] == 0) {
                continue
            }
            x /= value[reference, round]
        }
        for (i = ++count; i > 1 && sorted[i - 1] > x; i--) {
            sorted[i] = sorted[i - 1]
        }
        sorted[i] = x
    }
    return count + 0
}

function quantile(sorted, count, fraction,    position, below) {
    position = 1 + fraction * (count - 1)
    below = int(position)
    if (below == count) {
        return sorted[count]
    }
    return sorted[below] + (position - below) * (sorted[below + 1] - sorted[below])
}

function number(x) {
    return sprintf(x >= 100 ? "%.0f" : x >= 10 ? "%.1f" : x >= 0.1 ? "%.2f" : "%.2g", x)
}

# The median as text, with an x after a ratio; "-" if it was not measured.
function median_text(key, reference,    sorted, count) {
    count = collect(key, reference, sorted)
    return count ? number(quantile(sorted, count, 0.5)) (reference == "-" ? "" : "x") : "-"
}

# Half the interquartile range, as a share of the median.
function spread_text(key, reference,    sorted, count, median, range) {
    count = collect(key, reference, sorted)
    if (count < 2 || (median = quantile(sorted, count, 0.5)) == 0) {
        return ""
    }
    range = quantile(sorted, count, 0.75) - quantile(sorted, count, 0.25)
    return sprintf("+-%.0f%%", 100 * range / 2 / median)
}

function size_text(bytes) {
    if (bytes % 1048576 == 0) {
        return bytes / 1048576 " MiB"
    }
    return bytes % 1024 == 0 ? bytes / 1024 " KiB" : bytes " B"
}
