# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh.
# Every case through both components, on every link.

# A few messages may be reassembled, if the helper polls while the program is delivering another.
one_copy=(posted most.reassembled_bytes=25%)

plan_links() {
    local ud=("${roce[@]}" rc_max=0 "${unconnected[@]}")
    local iwarp=(via=iwarp 'devices=siw0,siw1' "${emulated[@]}" "${connected[@]}")

    group btl/udp two-hosts btl_udp_tests "${btl[@]}" via=udp
    group btl/ud rxe btl_ud_tests "${btl[@]}" "${ud[@]}"
    group btl/rc rxe btl_rc_tests "${btl[@]}" "${roce[@]}" "${connected[@]}"
    group btl/iwarp siw btl_iwarp_tests "${btl[@]}" "${iwarp[@]}"

    group mtl/udp two-hosts mtl_udp_tests "${mtl[@]}" via=udp
    group mtl/shm two-hosts shm_tests "${mtl[@]}" via=shm hosts=1 least.shm_bytes=90%
    group mtl/ud rxe mtl_ud_tests "${mtl[@]}" shm=0 "${ud[@]}"
    group mtl/rc rxe mtl_rc_tests "${mtl[@]}" shm=0 "${roce[@]}" "${connected[@]}"
    group mtl/iwarp siw connection_tests "${mtl[@]}" shm=0 "${iwarp[@]}"
}

# With offloads on, a drop takes a whole train of packets; with them off, a single one.
udp_tests() {
    check transfers job_succeeds "${transfer_cases[@]}" --pause=1
    check matching job_succeeds "${matching_cases[@]}" truncation-long address-space left-behind
    at_each_loss '1 5 20' pair "${pair_cases[@]}" "${brief[@]}" OFFLOAD=off
    at_each_loss '1 5 20' crowd "${crowd_cases[@]}" ranks=8 OFFLOAD=off
    at_each_loss 5 threads threads --effort=50 OFFLOAD=off
    at_each_loss 5 windows "${window_cases[@]}" ranks=4 --effort=10 OFFLOAD=off least.atomics=100
    check posted job_succeeds posted posted-cancel LOSS=20 OFFLOAD=off
    check trains-lost job_repairs_loss both-ways datatypes --max-size=8388608 LOSS=50
    check short-jobs-loss jobs_repair_loss 10 last-word LOSS=200
    check unmapped-early job_succeeds unmapped-early ranks=4 LOSS=200 OFFLOAD=off least.retransmits=100
    check lazy-contact job_succeeds wildcards ranks=16
    check crossed-contact job_succeeds all-pairs ranks=16 mca.async_mpi_init=1
    check compute job_succeeds compute-before compute-after contact_timeout=2 --pause=3
    check manual job_repairs_loss ping-pong both-ways flood flood-absent "${brief[@]}" \
        progress=manual LOSS=50
    check late-receiver job_succeeds compute-last mca.async_mpi_finalize=1 progress=manual \
        finalize_timeout=500 --pause=2 LOSS=200 OFFLOAD=off least.retransmits=1
}

btl_udp_tests() {
    udp_tests
    udp_path_tests
    check all-windows job_succeeds "${window_cases[@]}" segment_size=100000
    check self job_succeeds self --max-size=8388608 mca.btl=rdmud carries=all
    check alone job_succeeds "${crowd_cases[@]}" ranks=4 mca.btl=rdmud carries=all
    check beside-shared-memory job_succeeds all-pairs ranks=4 "mca.btl=rdmud,$shared_memory,self" \
        carries=remote
    check eager-add-procs job_succeeds "${crowd_cases[@]}" ranks=8 mca.mpi_add_procs_cutoff=1024
    check manual-compute-before job_succeeds compute-before contact_timeout=1 progress=manual
    check tiny-queues job_succeeds "${pair_cases[@]}" windows "${brief[@]}" "${tiny_queues[@]}" \
        "${tiny_lists[@]}"
    check small-fragments job_succeeds both-ways datatypes "${brief[@]}" eager_limit=512 \
        max_send_size=2000
}

udp_path_tests() {
    local mix=(both-ways datatypes flood "${brief[@]}")
    local ipv6=(FAMILY=ipv6-udp if_include=fd77::/64)
    check tiny-socket-buffer job_succeeds "${mix[@]}" flood-absent udp_buffer=16384
    check usual-socket-buffer job_succeeds "${mix[@]}" flood-absent udp_buffer=212992
    check no-offload job_succeeds "${mix[@]}" udp_offload=0
    check jumbo job_succeeds "${mix[@]}" MTU=9000 OFFLOAD=off
    check unequal-mtus job_succeeds "${mix[@]}" MTU=9000,1500 OFFLOAD=off
    check capped-mtu job_succeeds "${mix[@]}" mtu=600 OFFLOAD=off
    at_each_loss 5 ipv6 "${mix[@]}" "${ipv6[@]}" MTU=1500,1280 OFFLOAD=off
    if [ "$ompi_major" = 4 ]; then # The launcher of Open MPI 5.0 crashes without IPv4.
        check ipv6-only job_succeeds "${mix[@]}" FAMILY=ipv6
    fi
    check dual-stack job_succeeds "${mix[@]}" FAMILY=both most.striped_bytes=0
    check dual-stack-ipv4-blocked job_succeeds "${mix[@]}" FAMILY=ipv6-udp least.path_changes=2
    check firewall firewall_gives_error firewall LOSS=1000
    check one-way-firewall firewall_gives_error firewall DEAD=e0
    check local-firewall firewall_gives_error 'not permitted' FORBID=yes
}

mtl_udp_tests() {
    udp_tests
    check self job_succeeds self all-pairs --max-size=8388608
    check one-copy job_succeeds "${one_copy[@]}"
    check no-shm job_succeeds "${crowd_cases[@]}" ranks=4 shm=0 most.shm_bytes=0
    check beside-shm job_succeeds all-pairs ranks=4 carries=remote least.shm_bytes=30%
    check both-paths job_succeeds "${crowd_cases[@]}" matching "${brief[@]}" ranks=4 least.shm_bytes=1
    check small-budget job_succeeds unexpected "${pair_cases[@]}" "${brief[@]}" \
        unexpected_budget=65536 least.envelope_sends=1
    check tiny-queues job_succeeds "${pair_cases[@]}" "${brief[@]}" "${tiny_queues[@]}" \
        rendezvous_threshold=1024
}

shm_tests() {
    local all=("${pair_cases[@]}" truncation-long address-space)
    check pair job_succeeds "${all[@]}" --effort=50 --pause=1
    check two-copies job_succeeds "${all[@]}" "${brief[@]}" single_copy=0
    check crowd job_succeeds "${crowd_cases[@]}" threads --effort=10 ranks=8
    check small-budget job_succeeds unexpected --effort=25 unexpected_budget=65536 least.envelope_sends=1
    check killed kill_leaves_no_file
}

# Starting a job takes seconds under emulation, so each of those below has many cases.
btl_ud_tests() {
    at_each_loss '1 5 20' pair "${pair_cases[@]}"
    at_each_loss 5 windows threads "${window_cases[@]}" --max-size=65536
    check crowd/rc-max-0 job_succeeds "${crowd_cases[@]}" ranks=8 --max-size=32768
    check alone job_succeeds compute-before compute-after self all-pairs contact_timeout=3 --pause=4 \
        mca.btl=rdmud carries=all devices=rxe0,rxe0
    check odd-settings job_succeeds both-ways flood flood-absent "${tiny_queues[@]}" "${tiny_lists[@]}" \
        progress=manual qkey=4660 start_psn=16777200 pkey=0xffff traffic_class=32 gid_index=1 \
        inline_size=0 mtu=1024
}

mtl_ud_tests() {
    at_each_loss 5 all "${crowd_cases[@]}" "${pair_cases[@]}" truncation-long threads "${window_cases[@]}"
    check one-copy job_succeeds "${one_copy[@]}"
}

# What connections must do under either component, on RoCE and on iWARP.
connection_tests() {
    check pair job_succeeds "${pair_cases[@]}" threads "${window_cases[@]}"
    check address-space job_succeeds address-space least.rdma_bytes=70% most.pin_failures=0
    check broken job_survives_fault break both-ways flood address-space windows \
        env.RDMUD_FAULT_BREAK_AFTER=37 env.RDMUD_FAULT_BREAKS=3 least.rc_failures=1 \
        least.rc_packets=1 least.rdma_bytes=
}

rc_tests() {
    connection_tests
    check loss job_survives_loss both-ways flood matching windows LOSS=10 least.rdma_bytes=1
    check broken-in-rdma job_survives_fault break address-space env.RDMUD_FAULT_BREAK_ON=rdma \
        env.RDMUD_FAULT_BREAK_AFTER=5 env.RDMUD_FAULT_RANK=1 least.rc_failures=1 least.rc_packets=1 \
        least.rdma_bytes=1
    check no-pinning job_survives_fault pin address-space windows env.RDMUD_FAULT_PIN_AFTER=2 \
        least.pin_failures=1 least.rdma_bytes=
    check crowd/rc-max-2 job_succeeds wildcards all-pairs "${eight[@]}" rc_max=2
}

mtl_rc_tests() {
    rc_tests
    check one-copy job_succeeds "${one_copy[@]}" least.rc_packets=20 least.rdma_bytes=
}

btl_rc_tests() {
    local mix=(both-ways datatypes flood flood-absent address-space)
    rc_tests
    check crowd/rc-max-1 job_succeeds all-pairs "${eight[@]}" rc_max=1
    check send-without-srq-or-cache job_succeeds "${mix[@]}" rc_mode=send srq=0 rcache=0 \
        segment_size=100000
    check write-with-small-cache job_succeeds "${mix[@]}" rc_mode=write rcache_size=1500000 \
        most.pinned_bytes=5000000
    check low-memlock job_succeeds both-ways windows --max-size=16777216 memlock=12000000 \
        least.pin_failures=1 least.rdma_bytes=1
    check no-queue-pair job_survives_fault qp both-ways env.RDMUD_FAULT_QP_AFTER=0 \
        env.RDMUD_FAULT_RANK=1 "${unconnected[@]}"
}

btl_iwarp_tests() {
    connection_tests
    check crowd-loss job_survives_loss "${crowd_cases[@]}" windows ranks=4 --max-size=131072 rc_max=2 \
        LOSS=10 least.rdma_bytes=1
}
