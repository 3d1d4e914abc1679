# shellcheck shell=bash
# shellcheck disable=SC2154 # build, scratch, output, status and setting come from ./run and job.sh.
# What a user sees: parameters, refusals, messages, and whether rdmud is chosen.

shared_parameters=(link if_include if_exclude progress progress_interval report verbose
    contact_timeout silence_warning finalize_timeout min_timeout max_timeout window buffer_size mtu
    max_modules send_depth receive_depth repost_watermark cq_size inline_size qkey start_psn pkey
    service_level source_path_bits traffic_class gid_index udp_port_range udp_buffer udp_offload
    rc_max rc_threshold rc_mode srq srq_depth segment_size odp relaxed_ordering)

# parameters_are_listed btl|mtl OWN_PARAMETER...
parameters_are_listed() {
    local name basic
    component_info "$1" >"$scratch/info"
    for name in "${shared_parameters[@]}" "${@:2}"; do
        grep -Eq ":$1_rdmud_$name:help:.{20}" "$scratch/info" || fail "no help for $name"
        grep -Eq ":$1_rdmud_$name:level:[1-9]" "$scratch/info" || fail "no level for $name"
    done
    basic=$(grep -Ec ":$1_rdmud_[a-z_]*:level:[1-3]" "$scratch/info" || true)
    ((basic >= 4 && basic <= 10)) || fail "$basic parameters are at levels 1 to 3, not about eight"
}

parameter_reference_is_current() {
    "$RDMUD_ROOT/scripts/parameter-table" >"$scratch/tables"
    sed '1,/^ends the job/d' "$RDMUD_ROOT/docs/parameters.md" | diff - "$scratch/tables" ||
        fail "docs/parameters.md differs from ompi_info; scripts/parameter-table prints its tables"
}

# Open MPI binds lazily, so a missing function would otherwise show only when it is first called.
every_symbol_resolves() {
    ldd --function-relocs "$build"/stage/components/*.so | tee "$scratch/libraries"
    if grep -E 'undefined symbol|not found' "$scratch/libraries"; then
        fail "a component needs what no library has"
    fi
}

report_has_every_counter() {
    local name names
    names=$(sed -n 's/^ *X(\([a-z_]*\),.*/\1/p' "$RDMUD_ROOT/core/counters.h")
    [ -n "$names" ] || fail "found no counter in core/counters.h"
    # Set by its other name, which must be the same parameter.
    job_succeeds last-word report= mca.common_rdmud_report=1
    for name in $names; do
        total "$name"
    done
    [ "$(total sent_bytes)" = "$(total received_bytes)" ] || fail "bytes sent and received differ"
}

job_is_quiet_without_report() {
    launch all-pairs report=
    expect_success
    if grep -v '^cases: ' "$output"; then
        fail "the job printed more than its results"
    fi
}

# The rig lets UDP through to these ports alone.
sockets_are_in_port_range() {
    job_succeeds all-pairs ranks=4 UDP_PORTS=40000-40003 udp_port_range=40000-40003 contact_timeout=5
}

port_range_runs_out() {
    launch all-pairs ranks=6 udp_port_range=40000-40001 deadline=30
    expect_error 'no UDP port from 40000 to 40001' widen
}

# expect_error REGEX...: the last job failed in an orderly way, with such a message.
expect_error() {
    [ "$status" != 0 ] || fail "the job succeeded"
    expect_warning "$@"
}

# expect_warning REGEX...: one text of help-rdmud.txt, as Open MPI prints it between two rules,
# matches every one of the expressions.
expect_warning() {
    local text expression
    if grep -E "Sorry!|couldn't open the help|Segmentation fault|Signal: " "$output"; then
        fail "the job crashed, or could not find its help text"
    fi
    while read -r text; do
        for expression in rdmud "$@"; do
            [[ $text =~ $expression ]] || continue 2
        done
        return 0
    done < <(awk '/^----------+$/ { print ""; next } { printf "%s ", $0 }' "$output" | tr -s ' ')
    fail "no one message matches all of: $*"
}

# refuses PARAMETER VALUE ALLOWED_REGEX: tcp is on offer too, so only the refusal can end the job.
refuses() {
    launch last-word "$1=$2" mca.btl=rdmud,tcp,self deadline=30
    expect_error "$1" "[^0-9]$2[^0-9]" "$3"
}

verbs_without_device_is_an_error() {
    launch last-word link=verbs if_include=e0 mca.btl=rdmud,tcp,self deadline=30
    expect_error verbs 'n[12]'
}

# firewall_gives_error CAUSE_REGEX WORD...
firewall_gives_error() {
    local started=$SECONDS
    launch ping-pong "${@:2}" contact_timeout=2 deadline=30
    expect_error '\<n1\>' '\<n2\>' '10.77.0.1 UDP port [0-9]' '10.77.0.2 UDP port [0-9]' "$1"
    ((SECONDS - started >= 2)) || fail "the job gave up before its deadline"
}

# stays_out WORD...: with no adapter and unasked, rdmud says nothing and carries nothing. The job
# runs with UDP blocked, so that it could not.
stays_out() {
    [[ $(component_info btl) == *:btl_rdmud_link:* ]] || fail "rdmud is not installed, so its silence proves nothing"
    launch all-pairs LOSS=1000 deadline=30 report= "$@"
    expect_success
    if grep -i rdmud "$output"; then
        fail "rdmud spoke"
    fi
    launch all-pairs deadline=30 "$@"
    expect_success
    if grep '^rdmud: ' "$output" | grep -v ' link=none sent_bytes=0 '; then
        fail "rdmud opened a link"
    fi
}

# expect_modules COUNT WORD...: Open MPI says for each module that it will use it for a peer.
expect_modules() {
    local count
    launch last-word mca.btl=rdmud,self mca.btl_base_verbose=5 "${@:2}"
    expect_success
    expect_reports
    count=$(grep -c 'Using rdmud btl for send to .*,1\] on' "$output" || true)
    [ "$count" = "$1" ] || fail "rank 0 has $count modules, not $1"
}

# A third device, whose port is down, must not count.
has_module_per_active_port() {
    trap 'rdma link delete rxe2; ip link delete v2' EXIT
    ip link add v2 type veth peer name v3
    ip address add 10.9.1.1/24 dev v2
    rdma link add rxe2 type rxe netdev v2
    expect_modules 2
    expect_modules 1 max_modules=1
}

# yields_to_tcp WORD...: rdmud, which nobody asked for, cannot start. It may say so.
yields_to_tcp() {
    launch all-pairs "$@"
    expect_success
    if grep '^rdmud: rank=' "$output" | grep -v ' link=none '; then
        fail "rdmud carried traffic"
    fi
}

# The ranks use shared memory, as the first job shows, and in the second they are killed.
kill_leaves_no_file() {
    job_succeeds all-pairs
    mkdir "$scratch/tmp"
    read_words all-pairs killed
    translate_settings
    # shellcheck disable=SC2016 # The inner shell expands it.
    TMPDIR=$scratch/tmp timeout "${setting[deadline]}" "$RDMUD_ROOT/tests/rig/two-hosts" \
        bash -c '"$@"; echo "status $?"; find /dev/shm /run "$TMPDIR" ! -type d -printf "left %p\n"' - \
        mpirun -H n1:2 "${mpirun_options[@]}" "${program[@]}" 2>&1 | tee "$scratch/output"
    grep -qx 'status 137' "$scratch/output" || fail "the ranks were not killed"
    if grep '^left ' "$scratch/output" | grep -v '^left /run/netns/'; then
        fail "files were left behind"
    fi
}

# expect_bad_word REGEX WORD...
expect_bad_word() {
    if (read_words "${@:2}") >"$scratch/complaint"; then
        fail "job.sh took: ${*:2}"
    fi
    grep -E "$1" "$scratch/complaint" || fail "the complaint about ${*:2} lacks: $1"
}

unknown_words_fail() {
    read_words ranks=8 hosts=1 window=4 eager_limit=512 report= OUTAGE=e0,1 least.acks=1% most.pings=
    expect_bad_word 'rank=8: neither' rank=8
    expect_bad_word 'reprot=: neither' reprot=
    expect_bad_word 'nor mtl/rdmud' mca.pml=cm eager_limit=512
    expect_bad_word 'nor btl/rdmud' shm_threshold=0
    expect_bad_word 'no such setting' LOS=50
    expect_bad_word 'no such counter' least.retransmit=1
    expect_bad_word 'no such counter' most.window=
    expect_bad_word 'give a number' least.acks=1k
    expect_bad_word 'give a number' ranks=eight
    expect_bad_word 'give all' carries=other
    expect_bad_word 'only the guest' devices=rxe0,rxe1
    rig=rxe expect_bad_word 'rig rxe has no such setting' OFFLOAD=off
    rig=rxe expect_bad_word 'not in the guest' hosts=1
}

# Many of these tests are run only by hand, so a stale word would otherwise wait there for long.
plans_have_known_words() {
    local run=("$RDMUD_ROOT/tests/mpi/run" --check-words)
    STRICT=all "${run[@]}" "$build" || fail "a plan has an unknown word"
    "${run[@]}" "--plan=$RDMUD_ROOT/tests/endurance/plan.sh" "$build" || fail "the long tests have an unknown word"
    echo 'plan() { group g two-hosts tests via=udp; }; tests() { check t job_succeeds rank=8; }' >"$scratch/plan"
    if "${run[@]}" "--plan=$scratch/plan" "$build" >"$scratch/result"; then
        fail "an unknown word passed"
    fi
    grep 'rank=8: neither' "$scratch/result" || fail "the unknown word was not named"
}
