# shellcheck shell=bash
# shellcheck disable=SC2034 # The lists of words are for the files in plans/.
# Every MPI test, by name: each plans/NAME.sh declares its own in a function plan_NAME.
# job.sh explains the words that describe a job.

btl=(mca.pml=ob1 'mca.btl=rdmud,self')
mtl=(mca.pml=cm mca.mtl=rdmud)
emulated=(--max-size=1048576 --effort=3 --pause=1 deadline=400)
roce=(via=verbs 'devices=rxe0,rxe1' "${emulated[@]}")
connected=(rc_threshold=16 least.rc_peers=2 least.rc_packets=100 least.rdma_bytes=25%)

ompi_major=$(ompi_major)
shared_memory=sm
[ "$ompi_major" != 4 ] || shared_memory=vader

transfer_cases=(ping-pong both-ways modes datatypes flood flood-absent unattended)
matching_cases=(matching probes cancel truncation communicators unexpected)
pair_cases=("${transfer_cases[@]}" "${matching_cases[@]}")
window_cases=(windows atomics passive-target)
crowd_cases=(wildcards all-pairs collectives)
brief=(--max-size=2097152 --effort=10 --pause=0.5)
tiny_queues=(send_depth=16 receive_depth=16 repost_watermark=4 window=4 buffer_size=65536)
unconnected=(least.rc_peers= least.rc_packets= least.rdma_bytes= most.rc_peers=0 most.rdma_bytes=0)
eight=(ranks=8 --max-size=131072 least.rc_packets=1 least.rdma_bytes=)
taking_turns=(ranks=8 buffer_size=65536 --effort=100 least.deferred_messages=1)
tiny_lists=(free_list_num=1 free_list_inc=1)

# at_each_loss 'PERCENT...' NAME WORD...: the job without loss, and with each of those rates.
at_each_loss() {
    local percent
    check "$2/clean" job_succeeds "${@:3}"
    for percent in $1; do
        check "$2/loss-$percent" job_repairs_loss "${@:3}" "LOSS=${percent}0"
    done
}

plans=("$RDMUD_ROOT"/tests/mpi/plans/*.sh)
for file in "${plans[@]}"; do
    # shellcheck source=/dev/null
    source "$file"
done

plan() {
    local file
    for file in "${plans[@]##*/}"; do
        "plan_${file%.sh}"
    done
}
