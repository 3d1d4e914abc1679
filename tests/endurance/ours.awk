# Reads valgrind's logs, one for each of `ranks`, prints the findings that have a frame of rdmud's
# in any of their stacks, and exits 1 if there are some. Open MPI has many of its own.
#
# If `pml` is ob1, unset bytes in a packet are no finding: it leaves the padding of its headers so.
# The MTL sends through the same code, and its jobs would show any such byte of rdmud's.

# The strict device reads packets too, and moves them by process_vm_writev.
function is_unset_in_packet(text) {
    return text ~ /Syscall param [^ ]*(send|process_vm_writev)[^ ]* points to uninitialised/ ||
           text ~ /depends on uninitialised[^\n]*\n +at [^\n]*\/tests\/link\/model_/
}

{ sub(/^==[0-9]+== ?/, "") }

/^ERROR SUMMARY:/ { finished++ }

/^ +(at|by) 0x/ && !/\/tests\// && /rdmud_|rdmud\.so|(_rdmud|\/core|\/link|\/workarounds)\/[a-z_\/]+\.[ch]:/ { is_ours = 1 }

$0 != "" {
    finding = finding $0 "\n"
    next
}

{
    if (is_ours && !(pml == "ob1" && is_unset_in_packet(finding))) {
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
