# shellcheck shell=bash
# shellcheck disable=SC2154 # build and scratch come from tests/mpi/run.
# Tests of rdmud-info. Those on the two hosts exclude any adapter that the machine may have.

manual_explains_probed_keys() {
    local key
    for key in $(sed 1d "$scratch/stdout" | grep -v sysctl | grep -Eo ' [a-z_]+=' | tr -d ' ='); do
        sed -n '/^.SH PROBED/,/^.SH [^P]/p' "$build/stage/share/man/man1/rdmud-info.1" | grep -qw "$key" ||
            [[ $key == link ]] || fail "the manual does not explain $key"
    done
}

info_lists_interfaces() {
    local idle='ip link add idle type veth peer name other'
    on_hosts 0 "$idle" -- rdmud-info --link udp
    prints stdout 'on n1' 'would use UDP on e0\.' 'e0 chosen udp e0 10\.77\.0\.1/24 1472' \
        'idle unusable [^:]*why: the interface is down' 'MTU bytes in rdmud.s largest datagram' \
        'Nothing to fix\. Not wrong, but could be faster:.* ip link set e0 mtu 9000'
    never_prints stdout probed
    on_hosts 0 '' -- rdmud-info --link udp --verbose
    prints stdout 'probed: mtu=1472'
    manual_explains_probed_keys
    on_hosts 0 "$idle" MTU=9000 FAMILY=both -- rdmud-info --json --link=udp
    json_has host=n1 chosen_link=udp ports/e0/{state=chosen,mtu=8972,why_not=null,probed/mtu=8972} \
        'ports/e0\[fd77::1\]/address=fd77::1/64' ports/lo/state=spare ports/idle/state=unusable
    never_prints values '^advice/(mtu|port)'
}

info_names_the_cure() {
    on_hosts 1 '' -- rdmud-info --if-include mlx9_9
    prints stdout 'would not start' 'e0 excluded' 'To fix, most urgent first: - [^:]*leave out every port'
    on_hosts 1 '' -- rdmud-info --json --link verbs --if-include e0
    json_has chosen_link=null 'advice/no-port/text=.+'
    on_hosts 1 'ip link set e0 down' -- rdmud-info --json --if-include e0
    json_has 'advice/port/text=e0: the interface is down' advice/port/kind=fault
    on_hosts 0 '' OMPI_MCA_btl_rdmud_udp_buffer=1g -- rdmud-info --json --link udp
    json_has 'advice/socket-buffer/text=.*net.core.rmem_max=1073741824.*' advice/socket-buffer/kind=tuning
    on_hosts 0 '' OMPI_MCA_btl_rdmud_udp_buffer=8k -- rdmud-info --json --link udp
    json_has chosen_link=udp
    never_prints values '^advice/socket-buffer'
}

# A flag beats the environment, which beats a file, under any of a parameter's names.
info_reads_parameters() {
    mkdir "$scratch/.openmpi"
    printf 'btl_rdmud_mtu = 1k\r\nmtl_rdmud_link = UDP\r\n' >"$scratch/.openmpi/mca-params.conf"
    on_hosts 0 '' "HOME=$scratch" -- rdmud-info --json
    json_has ports/e0/mtu=1024 settings/link=udp
    on_hosts 0 '' "HOME=$scratch" OMPI_MCA_btl_rdmud_mtu=900 OMPI_MCA_mtl_rdmud_if_include=e0 -- \
        rdmud-info --json --if-include lo
    json_has ports/lo/{state=chosen,mtu=900} ports/e0/state=excluded
}

info_refuses_bad_values() {
    exits_with 2 env OMPI_MCA_common_rdmud_service_level=16 rdmud-info
    prints stderr 'service_level cannot be "16"; allowed: a number from 0 to 15'
    exits_with 2 rdmud-info --json --link $'"\\\t\xff'
    json_has 'error=link cannot be ""\\.*allowed: auto, verbs, udp'
    exits_with 2 bash -c 'rdmud-info --version >/dev/full'
    prints stderr 'cannot write'
}

# A job may open two of three usable interfaces. The bridge is worst, and the topology has only e2.
info_agrees_with_job() {
    # shellcheck disable=SC2016 # The rig's shell expands it.
    local chosen used set_up='ip link add docker0 type veth peer name e2
        ip address add 172.17.0.1/16 dev docker0
        ip address add 10.78.0.1/24 dev e2
        ip link set docker0 up
        ip link set e2 up
        until [[ $(ip link show e2) == *"state UP"* && $(ip link show docker0) == *"state UP"* ]]; do
            sleep 0.01
        done
        export OMPI_MCA_btl_rdmud_{link=udp,max_modules=2,verbose=1}
        HWLOC_XMLFILE=$TOPOLOGY rdmud-info --verbose'
    export TOPOLOGY=$RDMUD_ROOT/tests/link/two-sockets.xml
    on_hosts 0 "$set_up" -- mpirun -H n1:2 --bind-to none --mca pml ob1 --mca btl rdmud,self \
        env "HWLOC_XMLFILE=$TOPOLOGY" "$build/tests/mpi/cases" "--folder=$scratch" last-word
    prints stdout 'docker0 spare' 'e2 chosen [^:]*: [^:]* numa_node=0'
    chosen=$(awk '$2 == "chosen" { print $1 }' "$scratch/stdout" | xargs)
    used=$(sed -n 's/^.n1:0. rdmud: using \([^ ]*\) as module.*/\1/p' "$scratch/stderr" | xargs)
    [[ $chosen == e?\ e? && $chosen == "$used" ]] || fail "chosen: $chosen; used: $used"
}

# In the guest. A third device has its port down.
info_lists_adapters() {
    trap 'rdma link delete rxe2; ip link delete v2' EXIT
    ip link add v2 type veth peer name v3
    ip address add 10.9.1.1/24 dev v2
    rdma link add rxe2 type rxe netdev v2
    exits_with 0 prlimit --memlock=67108864 setpriv --bounding-set=-ipc_lock rdmud-info --verbose
    prints stdout 'would use verbs on rxe0:1, rxe1:1\.' 'rxe0:1 chosen roce-v2 v0 10\.9\.0\.1/24 4096' \
        'inline=[0-9]+' wr_send=1 'traffic_class=106 relaxed_ordering=[01] comp_vector=[0-9]+' \
        'rxe2:1 unusable' 'v0 standby' 'first: - only 65536 KiB may be pinned.* faster: - rxe2:1: '
    manual_explains_probed_keys
    exits_with 0 rdmud-info --if-include rxe0,rxe2
    prints stdout 'To fix, most urgent first: - rxe2:1: '
}
