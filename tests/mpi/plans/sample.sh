# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh.
# A minute of real verbs for Open MPI 5. On 4.1 the whole of links.sh runs instead.

plan_sample() {
    [ "$ompi_major" = 4 ] || group sample rxe sample_tests "${roce[@]}"
}

sample_tests() {
    local mix=(both-ways datatypes matching windows atomics)
    check btl/ud job_succeeds "${mix[@]}" "${btl[@]}" rc_max=0 "${unconnected[@]}"
    check btl/rc job_succeeds "${mix[@]}" "${btl[@]}" "${connected[@]}"
    check mtl/rc job_succeeds "${mix[@]}" "${mtl[@]}" shm=0 "${connected[@]}" \
        'mca.btl=rdmud,self' least.atomics=1
}
