# Reads a job's stderr, and fails unless rdmud's report lines show that it carried the traffic.
#   link      the link that both ranks must name
#   lossy     1 if some retransmits must have replaced lost packets, and not arrived as duplicates
#   on_rc     1 if, unless the network is lossy, both ranks must have used a connection
#   share_at  if set, prints the figure rdma-share for this message size

function refuse(reason) {
    print "bench: " reason >"/dev/stderr"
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
    if (on_rc && !lossy && report["rc_peers"] == 0) {
        refuse("rank " report["rank"] " never earned a connection")
    }
    # A get counts at the rank that receives its data.
    moved = report["sent_bytes"] + report["rdma_bytes"] + report["shm_bytes"]
    all_bytes += moved
    rdma_bytes += report["rdma_bytes"]
    if (moved == 0) {
        refuse("rank " report["rank"] " moved nothing through rdmud")
    }
}

END {
    if (!(0 in reported && 1 in reported)) {
        refuse("rdmud did not report from both ranks")
    } else if (lossy && repairs <= 0) {
        refuse("rdmud repaired nothing, so the loss did not reach it")
    }
    if (share_at && !refused) {
        printf "rdma-share\t%d\t%.4f\tof all\n", share_at, rdma_bytes / all_bytes
    }
    exit refused
}
