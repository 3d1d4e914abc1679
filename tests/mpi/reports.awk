# Compares each rank's "rdmud:" report with the payload on its "cases:" line; exits 1 on a fault.
# Variables: ranks, via (the link expected) and carries (all, others or remote).

function complain(rank, text) {
    print "rank " rank ": " text
    faults++
}

/^(cases|rdmud): rank=/ {
    rank = substr($2, 6)
    lines[$1, rank]++
    for (i = 3; i <= NF; i++) {
        split($i, pair, "=")
        value[rank, pair[1]] = pair[2]
    }
}

function check_payload(rank,    payload, peer, covered, spared, sent) {
    split(value[rank, "payload"], payload, ",")
    for (peer = 0; peer < ranks; peer++) {
        if (carries == "all" || (carries == "others" && peer != rank) ||
            value[peer, "host"] != value[rank, "host"]) {
            covered += payload[peer + 1]
        } else if (peer != rank) {
            spared += payload[peer + 1]
        }
    }
    sent = value[rank, "sent_bytes"] + 0
    if (sent < covered) {
        complain(rank, "sent_bytes is " sent ", less than the payload of " covered)
    }
    if (spared > 0 && sent >= covered + spared) {
        complain(rank, "sent_bytes is " sent ", so shared memory did not carry its " spared)
    }
    return covered + spared
}

END {
    for (rank = 0; rank < ranks; rank++) {
        if (lines["rdmud:", rank] != 1) {
            complain(rank, "printed " (lines["rdmud:", rank] + 0) " reports")
            continue
        }
        if (value[rank, "link"] != via) {
            complain(rank, "the link is " value[rank, "link"] ", not " via)
        }
        if (value[rank, "malformed_packets"] != "0") {
            complain(rank, "malformed_packets is not 0")
        }
        payload_of_job += check_payload(rank)
    }
    if (faults == 0 && payload_of_job == 0) {
        complain("all", "there was no payload to carry")
    }
    exit faults > 0
}
