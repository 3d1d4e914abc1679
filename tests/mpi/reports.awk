# Compares each rank's "rdmud:" report with the payload on its "cases:" line; exits 1 on a fault.
# Variables: ranks, via (the link expected), carries (all, others or remote) and bounds (words
# such as least.rc_peers=2); job.sh explains them.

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
        total[pair[1]] += pair[2]
    }
}

# A get or a single copy is counted by its receiver, so anyone's may stand for this rank's payload.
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
    if (sent + moved_directly < covered) {
        complain(rank, "sent_bytes is " sent ", less than the payload of " covered)
    }
    if (spared > 0 && sent >= covered + spared) {
        complain(rank, "sent_bytes is " sent ", so shared memory did not carry its " spared)
    }
    covered_in_job += covered
    payload_of_job += covered + spared
}

function check_bound(word,    part, limit) {
    split(word, part, /[.=]/)
    limit = part[3] ~ /%$/ ? part[3] * payload_of_job / 100 : part[3] + 0
    if (!(part[2] in total)) {
        complain("all", "no report has " part[2])
    } else if (part[1] == "least" ? total[part[2]] < limit : total[part[2]] > limit) {
        complain("all", part[2] " adds up to " total[part[2]] ", against " word)
    }
}

END {
    moved_directly = total["rdma_bytes"] + ("shm_bytes" in total ? total["shm_bytes"] : 0)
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
        check_payload(rank)
    }
    if (faults == 0 && payload_of_job == 0) {
        complain("all", "there was no payload to carry")
    }
    if (total["sent_bytes"] + moved_directly < covered_in_job) {
        complain("all", "the counters do not cover the payload of " covered_in_job)
    }
    for (i = split(bounds, words, " "); i > 0; i--) {
        check_bound(words[i])
    }
    exit faults > 0
}
