# shellcheck shell=bash
# Every MPI test, by name. job.sh explains the words that describe a job.

# To run a set of tests in another way, add a line with the settings that differ.
plan() {
    local btl=(mca.pml=ob1 'mca.btl=rdmud,self')
    local emulated=(--max-size=1048576 --effort=5 deadline=240)
    group udp two-hosts udp_tests "${btl[@]}" via=udp
    group verbs guest verbs_tests "${btl[@]}" via=verbs devices=rxe0,rxe1 "${emulated[@]}"
    group usage two-hosts usage_tests "${btl[@]}" via=udp
    group selection guest selection_tests via=verbs "${emulated[@]}"
    group configure two-hosts configure_tests
}

ompi_major=$(mpicc --showme:version 2>&1 | sed -n 's/.*Open MPI \([0-9]*\).*/\1/p')
shared_memory=sm
[ "$ompi_major" != 4 ] || shared_memory=vader

pair_cases=(ping-pong both-ways modes datatypes flood flood-absent unattended)
crowd_cases=(wildcards all-pairs collectives)
brief=(--max-size=2097152 --effort=10 --pause=0.5)
tiny_queues=(send_depth=16 receive_depth=16 repost_watermark=4 window=4 buffer_size=65536
    free_list_num=1 free_list_inc=1)

# at_each_loss NAME WORD...: the job without loss, and with 1%, 5% and 20%.
at_each_loss() {
    local percent
    check "$1/clean" job_succeeds "${@:2}"
    for percent in 1 5 20; do
        check "$1/loss-$percent" job_repairs_loss "${@:2}" "LOSS=${percent}0"
    done
}

udp_tests() {
    local name
    for name in "${pair_cases[@]}" threads; do
        check "$name" job_succeeds "$name"
    done
    # With offloads on, a drop takes a whole train of packets; with them off, a single one.
    at_each_loss pair "${pair_cases[@]}" --max-size=8388608 --effort=20 --pause=0.5 OFFLOAD=off
    at_each_loss crowd "${crowd_cases[@]}" ranks=8 OFFLOAD=off
    check trains-lost job_repairs_loss both-ways datatypes LOSS=50
    check threads-loss job_repairs_loss threads --effort=25 OFFLOAD=off LOSS=50
    check unattended-loss job_repairs_loss unattended LOSS=200
    check short-jobs-loss jobs_repair_loss 20 last-word LOSS=200

    peer_tests
    udp_path_tests
    check compute-before job_succeeds compute-before contact_timeout=1
    check compute-after job_succeeds compute-after contact_timeout=1
    check manual job_succeeds ping-pong both-ways flood flood-absent "${brief[@]}" progress=manual
    check manual-loss job_repairs_loss both-ways flood "${brief[@]}" progress=manual LOSS=50
    check manual-compute-before job_succeeds compute-before contact_timeout=1 progress=manual
    check tiny-queues job_succeeds "${pair_cases[@]}" "${brief[@]}" "${tiny_queues[@]}"
    check small-fragments job_succeeds both-ways datatypes "${brief[@]}" eager_limit=256 \
        max_send_size=2000
}

peer_tests() {
    check self job_succeeds self --max-size=8388608 mca.btl=rdmud carries=all
    check alone job_succeeds "${crowd_cases[@]}" ranks=4 mca.btl=rdmud carries=all
    check beside-shared-memory job_succeeds all-pairs ranks=4 "mca.btl=rdmud,$shared_memory,self" \
        carries=remote
    check lazy-contact job_succeeds wildcards ranks=16
    check crossed-contact job_succeeds all-pairs ranks=16
    check eager-add-procs job_succeeds "${crowd_cases[@]}" ranks=8 mca.mpi_add_procs_cutoff=1024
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
    check ipv6 job_succeeds "${mix[@]}" "${ipv6[@]}"
    check ipv6-loss job_repairs_loss "${mix[@]}" "${ipv6[@]}" MTU=1500,1280 OFFLOAD=off LOSS=50
    if [ "$ompi_major" = 4 ]; then # The launcher of Open MPI 5.0 crashes without IPv4.
        check ipv6-only job_succeeds "${mix[@]}" FAMILY=ipv6
    fi
    check firewall firewall_gives_error
}

# Starting a job takes seconds under emulation, so each job has many cases.
verbs_tests() {
    at_each_loss pair "${pair_cases[@]}"
    check crowd/clean job_succeeds "${crowd_cases[@]}" threads ranks=4 --max-size=65536
    check crowd/loss-5 job_repairs_loss "${crowd_cases[@]}" threads ranks=4 --max-size=65536 LOSS=50
    check compute job_succeeds compute-before compute-after contact_timeout=2 --pause=3
    check alone job_succeeds self all-pairs mca.btl=rdmud carries=all devices=rxe0,rxe0
    check tiny-queues job_succeeds both-ways flood flood-absent "${tiny_queues[@]}" progress=manual
    check addressing job_succeeds both-ways qkey=4660 start_psn=16777200 pkey=0xffff \
        traffic_class=32 gid_index=1 inline_size=0 mtu=1024
}

usage_tests() {
    check parameters-listed parameters_are_listed
    check report-keys report_has_every_counter
    check quiet job_is_quiet_without_report
    check port-range sockets_are_in_port_range
    check verbs-without-device verbs_without_device_is_an_error
    check unasked/default stays_out mca.btl=
    check unasked/excluded stays_out 'mca.btl=^rdmud,openib,ofi,uct'
    check unasked/others-named stays_out mca.btl=tcp,self
    check asked-by-link job_succeeds both-ways "${brief[@]}" mca.btl= link=udp

    check refused/too-large refuses service_level 16 '0 to 15'
    check refused/too-small refuses window 1 '2 to 8192'
    check refused/negative refuses contact_timeout -1 '0 to'
    check refused/not-a-number refuses send_depth many ' to '
    check refused/unknown-link refuses link tcp 'auto.*verbs.*udp'
    check refused/unknown-progress refuses progress sometimes 'auto.*manual'
    check refused/bad-cidr refuses if_include 10.77.0.0/40 CIDR
    check refused/unknown-device refuses if_include mlx9_9 e0
    check refused/reversed-ports refuses udp_port_range 40099-40000 65535
}

selection_tests() {
    check above-tcp job_succeeds all-pairs 'mca.btl=^vader,sm,openib,ofi,uct'
    check below-shared-memory job_succeeds all-pairs carries=remote
    check module-per-port has_module_per_active_port
}

configure_tests() {
    check no-mpicc configure_names libopenmpi-dev MPICC=/nonexistent/mpicc
    check no-devel-headers configure_without opal_config.h libopenmpi-dev
    check no-hwloc configure_without hwloc.h libhwloc-dev
    check no-libevent configure_without event.h libevent-dev
    check no-verbs configure_without infiniband/verbs.h 'libibverbs-dev'
    check wrong-source configure_names 'not an unpacked Open MPI source' --with-ompi-source=/
}
