# Reads valgrind's logs, one for each of `ranks`, prints the findings that have a frame of rdmud's
# in any of their stacks, and exits 1 if there are some. Open MPI has many of its own.
#
# If `pml` is ob1, unset bytes in a packet are no finding: it leaves the padding of its headers so.
# The MTL sends through the same code, and its jobs would show any such byte of rdmud's.

{ sub(/^==[0-9]+== ?/, "") }

/^ERROR SUMMARY:/ { finished++ }

/^ +(at|by) 0x/ && /rdmud_|rdmud\.so|(_rdmud|\/core|\/link)\/[a-z_]+\.[ch]:/ { is_ours = 1 }

$0 != "" {
    finding = finding $0 "\n"
    next
}

{
    if (is_ours && !(pml == "ob1" && finding ~ /Syscall param [^ ]*send[^ ]* points to uninitialised/)) {
        print finding
        faults++
    }
    finding = ""
    is_ours = 0
}

END {
    print "valgrind: " (faults + 0) " findings of rdmud's in " (finished + 0) " processes"
    exit faults > 0 || finished < ranks
}
