# Draws latency and bandwidth, side by side, as SVG. With by=size, against the size on the first
# network; with by=loss, against the loss of each network in the second file, the networks table,
# that is `clean` or has that as its baseline. Prints nothing without two points to join.

{
    if ($1 == "clean" || $6 == "clean") {
        loss_of[$1] = match($7, /LOSS=[0-9]+/) ? substr($7, RSTART + 5, RLENGTH - 5) / 10 : 0
        loss_networks[++loss_count] = $1
    }
}

# Fills label[1..n], place[1..n] (from 0 to 1) and point[transport, 1..n]. Returns n.
function gather(metric, bytes, point,    n, r, part, t, i) {
    for (r = 1; by == "size" && r <= row_count[base]; r++) {
        split(rows[base, r], part, " ")
        if (part[1] == metric) {
            label[++n] = size_text(part[2])
            place[n] = log(part[2])
            suffix[n] = " " base " " rows[base, r]
        }
    }
    for (r = 1; by == "loss" && r <= loss_count; r++) {
        if ((loss_networks[r], metric " " bytes) in listed) {
            label[++n] = loss_of[loss_networks[r]] "%"
            place[n] = n
            suffix[n] = " " loss_networks[r] " " metric " " bytes
        }
    }
    for (i = n; i >= 1; i--) {
        share[i] = n > 1 ? (place[i] - place[1]) / (place[n] - place[1]) : 0
        for (t = 1; t <= transport_count[base]; t++) {
            point[t, i] = median(transports[base, t] suffix[i])
        }
    }
    return n
}

function median(key,    sorted, count) {
    count = collect(key, "-", sorted)
    return count ? quantile(sorted, count, 0.5) : 0
}

function text(x, y, anchor, words) {
    svg = svg sprintf("<text x='%.0f' y='%.0f' text-anchor='%s'>%s</text>\n", x, y, anchor, words)
}

function height(x) {
    return BOTTOM - (BOTTOM - TOP) * (log(x) / log(10) - lowest) / (highest - lowest)
}

# Sets `lowest` and `highest` to the powers of ten around the points.
function find_range(point,    key, power, seen) {
    for (key in point) {
        if (point[key] > 0) {
            power = int(log(point[key]) / log(10) + 100) - 100
            lowest = !seen || power < lowest ? power : lowest
            highest = !seen++ || power + 1 > highest ? power + 1 : highest
        }
    }
}

function panel(left, metric, bytes, title,    point, n, i, t, line, last_label) {
    if ((n = gather(metric, bytes, point)) < 2) {
        return
    }
    panels++
    find_range(point)
    text(left + WIDTH / 2, TOP - 12, "middle", title)
    for (i = lowest; i <= highest; i++) {
        svg = svg sprintf("<path d='M%d %.0f h%d' stroke='#ddd'/>\n", left, height(10 ^ i), WIDTH)
        text(left - 6, height(10 ^ i) + 4, "end", 10 ^ i)
    }
    for (i = 1; i <= n; i++) {
        if (i == 1 || share[i] - last_label > 0.14) {
            text(left + WIDTH * share[i], BOTTOM + 18, "middle", label[i])
            last_label = share[i]
        }
    }
    for (t = transport_count[base]; t >= 1; t--) {
        line = ""
        for (i = 1; i <= n; i++) {
            line = line (point[t, i] ? sprintf(" %.0f,%.0f", left + WIDTH * share[i], height(point[t, i])) : "")
        }
        svg = svg sprintf("<polyline points='%s' fill='none' stroke-width='2' stroke='%s'/>\n", line, colour(t))
    }
}

function colour(t,    colours, count) {
    count = split("#0072b2 #009e73 #d55e00 #cc79a7 #e69f00 #56b4e9", colours, " ")
    return colours[(t - 1) % count + 1]
}

END {
    TOP = 36; BOTTOM = 256; WIDTH = 340
    base = by == "size" ? networks[1] : "clean"
    panel(60, "latency", 8, by == "size" ? "Latency, us" : "8 B latency, us")
    panel(490, "bandwidth", 1048576, by == "size" ? "Bandwidth, MB/s" : "1 MiB bandwidth, MB/s")
    for (t = 1; t <= transport_count[base]; t++) {
        svg = svg sprintf("<path d='M%d 298 h24' stroke-width='3' stroke='%s'/>\n", 150 * t - 90, colour(t))
        text(150 * t - 60, 302, "start", transports[base, t])
    }
    if (panels) {
        print "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 870 320' font-family='sans-serif' font-size='13'>"
        print "<rect width='870' height='320' fill='white'/>\n" svg "</svg>"
    }
}
