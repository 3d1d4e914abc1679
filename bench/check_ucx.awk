# Reads a job's stderr, and fails unless UCX's log shows that both ranks ran as they were meant to.
#   release    how the library's version must begin; may be empty
#   transport  the one that must carry tagged messages between the ranks

/ UCX +INFO +Version / && index($0, " Version " release) { loaded++ }

/ UCX +INFO / && index($0, " tag(" transport "/") { carrying++ }

END {
    if (loaded < 2) {
        print "bench: both ranks should have loaded UCX " release >"/dev/stderr"
    } else if (carrying < 2) {
        print "bench: UCX should have used " transport " at both ranks" >"/dev/stderr"
    }
    exit loaded < 2 || carrying < 2
}
