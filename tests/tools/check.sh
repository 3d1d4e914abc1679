# shellcheck shell=bash
# shellcheck disable=SC2154 # build and scratch come from tests/mpi/run.
# Tests of rdmud-check. Wherever an answer is due, a long timeout keeps a loaded machine harmless.

n1_e0='n1 e0 \(10\.77\.0\.1 UDP port [0-9]+\)'
n2_e0='n2 e0 \(10\.77\.0\.2 UDP port [0-9]+\)'
# mpirun would otherwise linger for two seconds after each failure.
check_launcher=(mpirun --bind-to none --mca odls_base_sigkill_timeout 0)

# n2_drops NFT_MATCH: prints the set-up.
n2_drops() {
    echo "ip netns exec n2 nft 'add table inet test
        add chain inet test arriving { type filter hook input priority 0; }
        add rule inet test arriving $1 drop'"
}

# check_hosts STATUS SET_UP 'RIG_SETTING...' OPTION...
check_hosts() {
    local settings
    read -ra settings <<<"$3"
    on_hosts "$1" "$2" "${settings[@]}" -- "${check_launcher[@]}" -H "${hosts:-n1,n2}" \
        --mca btl_rdmud_link udp "$build/stage/bin/rdmud-check" --timeout 30 "${@:4}"
}

check_passes_clean_hosts() {
    hosts=n1:2,n2:2 check_hosts 0 '' 'FAMILY=both MTU=9000,1500'
    prints stdout 'Latency \(us\).* 0 n1 [0-9.]+ 1 n2 [0-9.]+ Bandwidth' 'OK: 0 of 2 links bad among 2 hosts'
    prints stderr 'round 1 of 1'
}

check_pairs_every_rank() {
    hosts=n1:2,n2:1 check_hosts 0 '' '' --every-rank --slow 0
    prints stdout 'n2#2' 'OK: 0 of 3 links bad among 3 hosts'
}

# One packet in 20, in one direction.
check_measures_loss() {
    check_hosts 1 "$(n2_drops 'meta l4proto udp udp length > 100 numgen inc mod 20 == 7')" OFFLOAD=off
    prints stdout "Packet loss.* $n1_e0 -> $n2_e0 (4\.9|5\.0)[0-9]% lost" 'BAD: 1 of 1 link'
    never_prints stdout '^  n2 .* -> '
}

check_finds_firewall() {
    check_hosts 1 '' 'LOSS=1000 LOSSY=udp' --timeout 0.3
    prints stdout "Blocked both ways.*firewall.* $n1_e0 <-> $n2_e0" 'BAD: 1 of 1 link'
}

# It lets in the replies to what its own host sent, as most do.
check_finds_one_way_firewall() {
    check_hosts 1 "$(n2_drops 'meta l4proto udp ct state new')" '' --timeout 2
    prints stdout "One direction only.* $n1_e0 -> $n2_e0" 'BAD: 1 of 1 link'
}

check_finds_black_hole() {
    check_hosts 1 "$(n2_drops 'udp length > 1008')" OFFLOAD=off
    prints stdout "MTU black hole.* $n1_e0 -> $n2_e0 1000 bytes arrive, 1472 do not"
    check_hosts 0 "$(n2_drops 'udp length > 1008')" 'OFFLOAD=off OMPI_MCA_btl_rdmud_mtu=1000'
}

check_names_host_without_port() {
    check_hosts 1 '' '' --if-include 10.77.0.1/32
    prints stdout 'tells more\. n2 no usable port' '1 host with a problem'
}

check_refuses_misuse() {
    exits_with 2 rdmud-check
    prints stderr mpirun
    exits_with 2 rdmud-check --timeout soon
    prints stderr '--timeout cannot be "soon"'
    check_hosts 2 '' OMPI_MCA_btl_rdmud_mtu=big
    prints stderr 'on n1: mtu cannot be "big"'
    hosts=n1:2 check_hosts 2 '' ''
    prints stderr 'all ranks are on one host'
}

# Host 17 spoils 600 links, and host 500 all of its others; one more is lossy.
check_sums_up_big_cluster() {
    exits_with 1 "$build/tests/tools/big_cluster" 601
    prints stdout 'most bad links: node17: 600 node500: 600 BAD: 1200 of 180300 links' \
        'node3 eth0 [^>]*> node4 eth0 [^%]*2\.00% lost' 'and 596 more'
    (($(wc -l <"$scratch/stdout") < 120)) || fail "the report is too long to read"
    exits_with 1 "$build/tests/tools/big_cluster" 20 --all
    prints stdout 'node17 eth0 [^>]*> node19' 'BAD: 20 of 190 links'
}

# In the guest. Only what rxe0 sends is lost. The third rank has no adapter, so it reaches the
# standby port of the second, and nothing of the first.
check_tests_adapters() {
    local rank=(-np 1 "$build/stage/bin/rdmud-check" --every-rank --timeout 30 --slow 0)
    trap 'tc qdisc delete dev v0 root' EXIT
    tc qdisc replace dev v0 root netem limit 100000 loss 5%
    tc qdisc replace dev v1 root netem limit 100000 loss 0%
    exits_with 1 "${check_launcher[@]}" --oversubscribe "${rank[@]}" --if-include rxe0 --link verbs : \
        "${rank[@]}" --if-include rxe1,v1 : "${rank[@]}" --if-include v1 --link udp
    prints stdout 'Packet loss.* guest#0 rxe0:1 \(GID [^>]*> guest#1 rxe1:1' \
        'Loss \(%\), .* 1 guest#1 0 0 2 guest#2 -N 0 ' 'guest#2 no verbs port' 'BAD: 2 of 3 links'
}
