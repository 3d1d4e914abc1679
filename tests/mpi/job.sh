# shellcheck shell=bash
# shellcheck disable=SC2154 # build, rig, scratch, run_folder and group_settings come from ./run.
# Starts one MPI job of the `cases` program from a list of words, and judges it.
#
#   flood              a case (the program lists them when it has no arguments)
#   --max-size=N       an option of the program
#   udp_buffer=N       a parameter of rdmud
#   mca.btl=tcp,self   any other MCA parameter
#   env.NAME=VALUE     a variable in the ranks' environment
#   memlock=BYTES      the most memory that a rank may pin
#   LOSS=50            a setting of the rig; the guest knows only this one
#   ranks=N            half on each host or device; 2
#   hosts=1            all ranks on the first of the two hosts
#   devices=A,B        in the guest: if_include for the first and the second half of the ranks
#   via=LINK           the link that every rank must report
#   carries=WHOM       whose payload the counters must cover: all, others (the default) or remote
#   least.KEY=N        a bound on a counter's sum over the ranks; N% is a share of the payload
#   most.KEY=N         the same, from above
#   deadline=SECONDS   after which the job counts as hung
#
# A later word overrides an earlier one, and an empty value unsets. A word that would have no effect
# fails the test. The program itself refuses unknown cases and options.

# Loading hwloc's plugins takes a fifth of a short job's time, and mpirun would linger for two
# seconds after each failure.
without_delays=(env HWLOC_PLUGINS_PATH= OMPI_MCA_odls_base_sigkill_timeout=0)

# read_words WORD...: fills `setting`, `cases` and `component`.
read_words() {
    local word
    declare -gA setting=([ranks]=2 [hosts]=2 [carries]=others [deadline]=${DEADLINE:-180} [report]=1
        [LOSS]=0 [LOSSY]=udp [MTU]=1500 [OFFLOAD]=on [FAMILY]=ipv4)
    cases=()
    for word in "${group_settings[@]}" "$@"; do
        case $word in
        *=) unset "setting[${word%=}]" ;;
        *=*) setting[${word%%=*}]=${word#*=} ;;
        *) cases+=("$word") ;;
        esac
    done
    component=btl
    [ "${setting[mca.pml]-}" != cm ] || component=mtl
    check_words "${group_settings[@]}" "$@"
}

# check_words WORD...: fails on one that means nothing to this component or on this rig.
check_words() {
    local word key names rig_names=LOSS
    component_info "$component" >/dev/null
    names=$(awk -F : '$6 == "help" { printf " %s:%s ", $4, $5 }' "$run_folder/$component-info")
    [ "$rig" != two-hosts ] ||
        rig_names=$(sed -n 's/^#   \([A-Z_]\+\) .*/\1/p' "$RDMUD_ROOT/tests/rig/two-hosts")
    for word in "$@"; do
        key=${word%%=*}
        case $word in
        --* | mca.?*=* | env.?*=* | via=* | memlock=* | devices=) ;;
        ranks=* | deadline=*) [[ ${word#*=} =~ ^[1-9][0-9]*$ ]] || fail "$word: give a number" ;;
        carries=*) [[ ${word#*=} =~ ^(all|others|remote)$ ]] || fail "$word: give all, others or remote" ;;
        hosts=*) [[ $rig/$word == two-hosts/hosts=[12] ]] || fail "$word: give 1 or 2, and not in the guest" ;;
        devices=*) [ "$rig" != two-hosts ] || fail "$word: only the guest has devices" ;;
        least.*=* | most.*=*)
            [[ $names == *" pvar:${component}_rdmud_${key#*.} "* ]] || fail "$word: there is no such counter"
            [[ ${word#*=} =~ ^([0-9]+%?)?$ ]] || fail "$word: give a number or a percentage"
            ;;
        [[:upper:]]*=*) grep -Fqx "$key" <<<"$rig_names" || fail "$word: the rig $rig has no such setting" ;;
        *=*)
            [[ $names == *" param:${component}_rdmud_$key "* ]] ||
                fail "$word: neither job.sh nor $component/rdmud has such a setting"
            ;;
        esac
    done
}

# component_info btl|mtl: everything that ompi_info says of it, read once.
component_info() {
    if [ ! -s "$run_folder/$1-info" ]; then
        ompi_info --param "$1" rdmud --level 9 --parsable >"$scratch/new-info" ||
            fail "ompi_info failed" >&2
        mv "$scratch/new-info" "$run_folder/$1-info"
    fi
    cat "$run_folder/$1-info"
}

# allowed_values btl|mtl: a line for each parameter that has limits or choices, with its name, then
# its least and its greatest number, and then the words that it takes.
allowed_values() {
    component_info "$1" | sed -En '/:param:.*:help:.* Allowed: /!d; /comma-separated/d
        s/^.*:param:[bm]tl_rdmud_([a-z_0-9]+):help:.* Allowed: (.*[^"])"?$/\1 \2/
        s/ (LOW-HIGH, both|a whole number) from (.*) to ([0-9]+).*/ \2 \3/
        s/ (.*)a number from (.*) to ([0-9]+)/ \2 \3 \1/
        s/,| or\>//g; s/ +$//; p'
}

# The lengths at which a message stops fitting a packet or two, or changes its protocol.
protocol_limits() {
    local name names=(eager_limit max_send_size) packet=${setting[MTU]#*,} mtu=${setting[mtu]-}
    [ "$component" = btl ] || names=(rendezvous_threshold)
    [ "$rig" = two-hosts ] || packet=4096
    echo "$packet" "$((2 * packet - 64))" "${mtu/auto/}"
    for name in "${names[@]}"; do
        echo "${setting[$name]-$(component_info "$component" | sed -n "s/.*_rdmud_$name:value://p" | sed 1q)}"
    done | tr kmg KMG | numfmt --from=iec
}

# Turns `setting` into `rig_settings`, `mpirun_options`, `bounds` and `program`.
translate_settings() {
    local key limit limits wrapper=() variables=()
    bounds='' rig_settings=() mpirun_options=(--bind-to none "${launcher_options[@]}")
    program=("$build/tests/mpi/cases" "--folder=$(mktemp -d -p "$scratch")")
    for key in "${!setting[@]}"; do
        case $key in
        ranks | hosts | devices | via | carries | deadline) ;;
        least.* | most.*) bounds+=" $key=${setting[$key]}" ;;
        env.*) variables+=("${key#env.}=${setting[$key]}") ;;
        memlock) wrapper=(prlimit "--memlock=${setting[$key]}" setpriv --bounding-set=-ipc_lock) ;;
        --*) program+=("$key=${setting[$key]}") ;;
        [[:upper:]]*) rig_settings+=("$key=${setting[$key]}") ;;
        mca.*) mpirun_options+=(--mca "${key#mca.}" "${setting[$key]}") ;;
        *) mpirun_options+=(--mca "${component}_rdmud_$key" "${setting[$key]}") ;;
        esac
    done
    if ((setting[ranks] > setting[hosts])) || [[ ${cases[*]} == *threads* ]]; then
        [ -n "${setting[mca.mpi_yield_when_idle]-}" ] || mpirun_options+=(--mca mpi_yield_when_idle 1)
    fi
    if [[ ${cases[*]} =~ ping-pong|both-ways|self ]]; then
        limits=$(protocol_limits)
        for limit in $limits; do
            [ "$limit" = 0 ] || program+=("--limit=$limit")
        done
    fi
    [ "${#variables[@]}" = 0 ] || wrapper+=(env "${variables[@]}")
    program+=("${cases[@]}")
    if [ -n "${other_program-}" ]; then # Past the launcher, for the reason that main.c gives.
        # shellcheck disable=SC2016 # The rank's shell expands it.
        program=(sh -c 'exec "$@" >>"$CASES_OUTPUT" 2>&1' - "${other_program[@]}")
    fi
    program=("${wrapper[@]}" "${rank_runner[@]}" "${program[@]}")
}

command_for_two_hosts() {
    local hosts=n1:$((setting[ranks] / 2)),n2:$((setting[ranks] / 2))
    [ "${setting[hosts]}" = 2 ] || hosts=n1:${setting[ranks]}
    unshare --map-root-user --net true 2>/dev/null || [ "$EUID" = 0 ] ||
        cannot_run "this system does not let $(id -un) create namespaces"
    job_command=("${without_delays[@]}" "${rig_settings[@]}" "$RDMUD_ROOT/tests/rig/two-hosts"
        mpirun -H "$hosts" "${mpirun_options[@]}" "${program[@]}")
}

# The kernel carries UDP between two of its own addresses over lo, and RoCE over the veth pair.
set_guest_loss() {
    local interface percent=$((setting[LOSS] / 10)).$((setting[LOSS] % 10))%
    if [ "$rig" = rxe ]; then
        for interface in v0 v1; do
            tc qdisc replace dev "$interface" root netem limit 100000 loss "$percent"
        done
    else
        tc -batch - <<RULES
qdisc replace dev lo root handle 1: prio bands 4
qdisc replace dev lo parent 1:4 netem limit 100000 loss $percent
filter replace dev lo parent 1: prio 1 handle 800::1 protocol ip u32 match ip protocol 17 0xff flowid 1:4
RULES
    fi
}

guest_drops() {
    tc -statistics qdisc show | awk '$1 == "qdisc" { kind = $2 }
        kind == "netem" && $6 == "(dropped" { sum += $7 } END { print sum + 0 }'
}

command_for_guest() {
    local half=$((setting[ranks] / 2)) devices=${setting[devices]-}
    local include=OMPI_MCA_${component}_rdmud_if_include
    set_guest_loss
    job_command=("${without_delays[@]}" mpirun --oversubscribe "${mpirun_options[@]}")
    if [ -z "$devices" ]; then
        job_command+=(-np "${setting[ranks]}" "${program[@]}")
    else
        # The mpirun of Debian 13 crashes when it is given two programs, so each rank chooses.
        # shellcheck disable=SC2016 # The rank's shell expands it.
        job_command+=(-np "$((2 * half))" sh -c
            '[ "$OMPI_COMM_WORLD_RANK" -lt "$0" ] && own=$1 || own=$2; shift 2; exec env "$own" "$@"'
            "$half" "$include=${devices%,*}" "$include=${devices#*,}" "${program[@]}")
    fi
}

choose_command() {
    if [ "$rig" = two-hosts ]; then
        command_for_two_hosts
    else
        command_for_guest
    fi
}

# launch WORD...: runs the job, leaving its output in the file $output and its status in $status.
# Fails only if it hangs. Each rank runs under the command in the array rank_runner, and mpirun also
# gets the array launcher_options, if those are set.
launch() {
    read_words "$@"
    translate_settings
    choose_command
    echo "+ ${job_command[*]}"
    output=$scratch/output status=0
    : >"$output"
    CASES_OUTPUT=$output timeout --kill-after=5 "${setting[deadline]}" "${job_command[@]}" >>"$output" 2>&1 ||
        status=$?
    cat "$output"
    # The launcher and its child both move the child to a new process group, and the loser complains.
    sed -i '/ plm:[rs]sh: Warning: setpgid/d' "$output"
    [ "$status" != 124 ] || fail "the job was still running after ${setting[deadline]} s"
}

# launch_program COMMAND...: as launch, but with another program.
launch_program() {
    local other_program=("$@")
    launch
}

# total COUNTER: its sum over the ranks of the last job.
total() {
    awk -v key="$1" '/^rdmud: rank=/ {
        for (i = 2; i <= NF; i++) if (index($i, key "=") == 1) { sum += substr($i, length(key) + 2); found = 1 }
    } END { if (!found) exit 1; printf "%.0f\n", sum }' "$output" || fail "no report has $1" >&2
}

expect_success() {
    [ "$status" = 0 ] || fail "the job's status is $status"
    [ "$(grep -c '^cases: rank=' "$output")" = "${setting[ranks]}" ] || fail "not every rank finished"
}

# expect_silence: the last job printed only the program's lines and the reports.
expect_silence() {
    if grep -Ev '^(cases: |(rdmud|verbs_faults): rank=)' "$output"; then
        fail "the job printed more than its results"
    fi
}

expect_reports() {
    awk -v "ranks=${setting[ranks]}" -v "via=${setting[via]}" -v "carries=${setting[carries]}" \
        -v "bounds=$bounds" -f "$RDMUD_ROOT/tests/mpi/reports.awk" "$output" ||
        fail "the reports do not match the job"
}

# The last job's retransmits of packets that were lost. The others, of which a busy machine causes
# any number, follow a packet that was refused or arrive as duplicates.
repairs() {
    echo $(($(total retransmits) - $(total duplicates) - $(total refused_packets)))
}

# Where the repairs of this job without loss are remembered.
baseline_file() {
    local key
    for key in "${!setting[@]}"; do
        [ "$key" = LOSS ] || echo "$key=${setting[$key]}"
    done | sort | cat - <(echo "${cases[*]}") | cksum | sed "s|^|$run_folder/baseline |"
}

# job_succeeds WORD...: every byte arrived, over the right link, without complaint.
job_succeeds() {
    launch "$@"
    expect_success
    expect_silence
    expect_reports
    if [ "${setting[LOSS]}" = 0 ]; then
        repairs >"$(baseline_file)"
    fi
}

# expect_repairs CLEAN_REPAIRS REPAIRS
expect_repairs() {
    echo "retransmits of lost packets: $2; $1 without loss"
    (($2 > $1 && $2 > 0)) || fail "retransmits did not rise with loss"
}

# job_repairs_loss WORD...: as job_succeeds, and the loss that LOSS asks for was really repaired.
job_repairs_loss() {
    read_words "$@"
    [ -s "$(baseline_file)" ] || job_succeeds "$@" LOSS=0
    job_succeeds "$@"
    expect_repairs "$(<"$(baseline_file)")" "$(repairs)"
}

# jobs_repair_loss COUNT WORD...: as job_repairs_loss, summed over jobs too short to tell alone.
jobs_repair_loss() {
    local sum=0 i
    job_succeeds "${@:2}" LOSS=0
    for ((i = 0; i < $1; i++)); do
        job_succeeds "${@:2}"
        sum=$((sum + $(repairs)))
    done
    expect_repairs "$(<"$(baseline_file)")" "$sum"
}

# job_survives_loss WORD...: in the guest, for jobs whose connections hide loss from the counters.
job_survives_loss() {
    local before
    before=$(guest_drops)
    job_succeeds "$@"
    (($(guest_drops) > before)) || fail "no packet was dropped"
}

# watched_job_succeeds WORD...: for the cases that ask how much memory rdmud holds.
watched_job_succeeds() {
    job_succeeds "env.LD_PRELOAD=$build/tests/mpi/.libs/memory_watch.so" "$@"
}

# job_survives_fault break|qp|pin WORD...: the words set the variables of tests/link/verbs_faults.c.
job_survives_fault() {
    job_succeeds "env.LD_PRELOAD=$build/tests/link/.libs/verbs_faults.so" "${@:2}"
    grep -q "^verbs_faults: .* injected=$1" "$output" || fail "the fault never happened"
}
