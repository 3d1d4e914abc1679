# Reads a job's stderr, and fails unless rdmud's report lines show that it carried the traffic.
#   link   the link that both ranks must name
#   lossy  1 if some retransmits must have replaced lost packets, and not arrived as duplicates

function refuse(reason) {
    print "bench: " reason
    refused = 1
}

/^rdmud: rank=/ {
    split("", report)
    for (i = 2; i <= NF; i++) {
        split($i, pair, "=")
        report[pair[1]] = pair[2]
    }
    reported[report["rank"]] = 1
    repairs += report["retransmits"] - report["duplicates"]
    if (report["link"] != link) {
        refuse("rank " report["rank"] " used the link " report["link"] ", not " link)
    }
    if (report["sent_bytes"] + 0 == 0) {
        refuse("rank " report["rank"] " sent nothing through rdmud")
    }
}

END {
    if (!(0 in reported && 1 in reported)) {
        refuse("rdmud did not report from both ranks")
    } else if (lossy && repairs <= 0) {
        refuse("rdmud repaired nothing, so the loss did not reach it")
    }
    exit refused
}
