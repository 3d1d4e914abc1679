# Turns one cmocka program's output into result lines (see results.sh), one for each case.
# Variables: program (the prefix of the names), failed (1 if the program exited with an error).

function conclude(verdict, reason) {
    print verdict " " program "/" running reason
    if (verdict == "FAIL") {
        printf "%s", said
        failures++
    }
    cases++
    running = said = last = ""
}

/^\[ RUN      \] / {
    running = substr($0, 14)
    said = last = ""
    next
}
running != "" && /^\[       OK \] / {
    conclude("PASS")
    next
}
running != "" && /^\[  FAILED  \] / {
    conclude("FAIL")
    next
}
running != "" && /^\[  SKIPPED \] / {
    conclude(ENVIRON["CI"] == "true" ? "FAIL" : "SKIP", ": " (last == "" ? "skipped" : last))
    next
}
{
    said = said "    | " $0 "\n"
    last = $0
}

END {
    if (running != "") {
        conclude("FAIL", ": the program died in this case")
    } else if (cases == 0 || (failed && failures == 0)) {
        running = "exit"
        conclude("FAIL", cases == 0 ? ": no case ran" : ": the program failed outside its cases")
    }
}
