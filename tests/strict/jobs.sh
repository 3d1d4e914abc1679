# shellcheck shell=bash
# shellcheck disable=SC2154 # build, scratch and output come from tests/mpi/run and job.sh.
# Runs jobs of tests/mpi/job.sh on the strict device, and reads what the device counted.

# shellcheck disable=SC2034 # For the plan. No other component may open the device.
strict_words=(via=verbs link=verbs 'mca.btl=rdmud,self' mca.osc=^ucx env.OMPI_MCA_mpi_yield_when_idle=1)

# device_total COUNT: its sum over the ranks. tests/link/model/verbs.h names the counts.
device_total() {
    tr ' ' '\n' <"$scratch/counts" | awk -F = -v "key=$1" '$1 == key { sum += $2 } END { printf "%.0f\n", sum }'
}

# with_device RUNNER WORD...: gives the runner a job whose ranks have the strict device.
with_device() {
    "$1" "env.LD_PRELOAD=${ahead_of_device-}$build/tests/strict/.libs/device.so" \
        "env.RDMUD_STRICT_FOLDER=$scratch" "${@:2}"
}

# on_device 'COUNT...' WORD...: the job succeeds, and the device saw some of each of those.
on_device() {
    local count
    with_device job_succeeds "${@:2}"
    cat "$scratch/counts"
    for count in $1; do
        (($(device_total "$count") > 0)) || fail "the device counted no $count"
    done
    (($(device_total read_bytes) + $(device_total written_bytes) >= $(total rdma_bytes))) ||
        fail "rdma_bytes is more than the device moved"
}

# breaks_on_device 'COUNT...' WORD...: the words set the variables of tests/link/verbs_faults.c.
breaks_on_device() {
    local ahead_of_device=$build/tests/link/.libs/verbs_faults.so:
    on_device "$@"
    grep -q '^verbs_faults: .* injected=break' "$output" || fail "no connection was broken"
}
