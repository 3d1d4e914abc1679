# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# The MTL passes the same cases whether or not it replaces functions in the PML's table.

plan_bypass() {
    local job=(ping-pong both-ways modes datatypes matching probes cancel truncation
        --max-size=200000 --effort=3)
    group bypass/udp two-hosts bypass_tests "${mtl[@]}" via=udp "${job[@]}"
    group bypass/shm two-hosts bypass_tests "${mtl[@]}" via=shm hosts=1 "${job[@]}"
}

bypass_tests() {
    check default calls_take_route bypass
    check off calls_take_route 'go through' pml_bypass=0
}

# calls_take_route VERB WORD...: each rank logs that verb, which it takes from the table itself.
calls_take_route() {
    launch verbose=2 "${@:2}"
    expect_success
    expect_reports
    [ "$(grep -c "rdmud: simple sends and receives $1 pml/cm" "$output")" = "${setting[ranks]}" ] ||
        fail "not every rank said that its calls $1 pml/cm"
}
