# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# Jobs with the parameters at the ends of the ranges that ompi_info gives, and at each of their
# choices. A job must deliver every byte, or end with a message of rdmud's that names one of the
# parameters. It then runs again without those, so that a refusal hides no other end.
#
#   EXTREMES=all       adds the long run: the ends in small groups, and combinations under loss
#   EXTREMES_SEED=N    deals the ends out differently; 1
#   EXTREMES_GROUP=N   so many parameters to a job of the long run; 4

plan_extremes() {
    local messages=(ping-pong both-ways datatypes flood matching --max-size=300000 --effort=1)
    local job=("${messages[@]}" windows)
    local strict=("${strict_words[@]}" env.RDMUD_STRICT_PROFILE=mlx5 rc_threshold=16)
    local guest=("${roce[@]}" rc_threshold=16 both-ways flood windows --max-size=200000 --effort=1)
    group extremes/udp/btl two-hosts extreme_tests "${btl[@]}" via=udp "${job[@]}"
    group extremes/udp/mtl two-hosts extreme_tests "${mtl[@]}" via=udp "${job[@]}"
    group extremes/shm/mtl two-hosts extreme_tests "${mtl[@]}" via=shm hosts=1 "${messages[@]}"
    group extremes/strict/btl two-hosts extreme_tests "${btl[@]}" "${strict[@]}" "${job[@]}"
    if [ "${EXTREMES-}" = all ]; then
        group extremes/strict/mtl two-hosts extreme_tests "${mtl[@]}" "${strict[@]}" "${job[@]}"
        group extremes/rxe/btl rxe guest_extreme_tests "${btl[@]}" "${guest[@]}"
    fi
}

extreme_tests() {
    check together ends_hold 0 1000 parameters_of_link
    if [ "${EXTREMES-}" = all ]; then
        check apart ends_hold 1 "${EXTREMES_GROUP:-4}" parameters_of_link
        check combined ends_hold 2 16 parameters_of_job lossy
    fi
}

guest_extreme_tests() {
    check together ends_hold 0 1000 parameters_of_link
}

# The names of the parameters that only verbs reads, and of those that matter within a host.
verbs_parameters() {
    component_info btl | sed -En 's/.*:param:btl_rdmud_([a-z_]+):help:"?Verbs:.*/\1/p
        s/.*:param:btl_rdmud_((rc|srq|odp)[a-z_]*):help:.*/\1/p'
}
shm_parameters='shm.*|single_copy|unexpected_budget|contexts|progress.*|buffer_size'

# Each filters the lines of allowed_values. Every parameter belongs to at least one link.
parameters_of_link() {
    case $group_name in
    */udp/*) grep -Ev "^($(verbs_parameters | paste -s -d '|')|shm.*|single_copy) " ;;
    */shm/*) grep -E "^($shm_parameters) " ;;
    *) grep -E "^($(verbs_parameters | paste -s -d '|')|segment_size|mtu|window) " ;;
    esac
}
parameters_of_job() {
    case $group_name in
    */udp/*) parameters_of_link ;;
    */shm/*) grep -Ev "^($(verbs_parameters | paste -s -d '|')|link|udp_port_range) " ;;
    *) grep -Ev '^(link|udp_.*|shm.*|single_copy|free_list_(num|inc)) ' ;;
    esac
}

# Where 0 switches a limit off, the tightest limit is 1.
ends_of_parameters() {
    local switched_off
    switched_off=$(component_info "$component" |
        sed -En 's/.*:param:.tl_rdmud_([a-z_]+):help:.*\<0(: no limit|: never| keeps).*/\1/p' | paste -s -d '|')
    allowed_values "$component" | sed -E "s/^($switched_off) .*/& 1/; s/ yes no$//"
}

# deal SEED SIZE <ENDS: a line of words for each job, so that every end is in exactly one. An end that
# switches a path off, allows only a tiny job or fills the memory would hide others, and goes alone.
deal() {
    local alone='shm=0|rc_max=0|rc_threshold=16777216|min_timeout=1000000|shm_size=1073741824|free_list_(num|inc)=1048576'
    awk -v "state=$1" -v "size=$2" -v "alone=$alone" '
        function draw(limit) { state = (state * 48271 + 1) % 2147483647; return int(state / 7) % limit + 1 }
        function shuffle(list, count,    i, j, held) {
            for (i = count; i > 1; i--) { j = draw(i); held = list[i]; list[i] = list[j]; list[j] = held }
        }
        {
            count = 0
            for (i = 2; i <= NF; i++) {
                if ($1 "=" $i ~ "^(" alone ")$") print $1 "=" $i
                else ends[++count] = $i
            }
            shuffle(ends, count)
            for (i = 1; i <= count; i++) round[i] = round[i] " " $1 "=" ends[i]
        }
        END {
            for (r = 1; r in round; r++) {
                shuffle(words, count = split(round[r], words, " "))
                for (i = 1; i <= count; i++) printf "%s%s", words[i], i % size && i < count ? " " : "\n"
            }
        }'
}

# words_for_ends LOSSY END...: what else such a job needs. Ends that are slow by their meaning get
# less to do, and the largest limits get messages that reach them.
words_for_ends() {
    local ends=" ${*:2} "
    [[ ! $ends =~ \ (eager_limit|max_send_size|[a-z]+_threshold|segment_size)=[48][0-9]{6}\  ]] ||
        echo --max-size=9000000
    [[ ! $ends =~ \ (window=2|mtu=256|max_send_size=512|[a-z_]+_depth=[248]|udp_buffer=4096)\  ]] ||
        echo --max-size=100000
    [[ ! $ends =~ \ (segment_size=8|min_timeout=1000000)\  ]] || echo --max-size=3000 --effort=1
    [[ $ends != *' shm=0 '* ]] || echo via=udp
    [[ $ends != *' free_list_inc=1048576 '* ]] || echo free_list_num=0 # or the lists need not grow
    [[ -z $1 || $group_name == */shm/* ]] || echo atomics
    if [[ -n $1 && $ends != *' min_timeout=1000000 '* ]]; then
        [[ $group_name == */strict/* ]] && echo env.RDMUD_STRICT_LOSS=10 || echo LOSS=10 OFFLOAD=off
    fi
}

# words_that_blame END: a regular expression for how a message names that end as a cause.
words_that_blame() {
    case $1 in
    link=*) echo "link: +${1#*=}" ;;
    gid_index=*) echo "GID index ${1#*=} " ;;
    pkey=*) echo 'P_Key 0x.* is not in' ;;
    source_path_bits=*) echo 'source path bits' ;;
    udp_port_range=*) echo 'no UDP port from' ;;
    free_list_num=1048576 | free_list_inc=1048576) echo 'free lists|out of memory' ;;
    *) echo "(\<|_rdmud_)${1%=*}\>" ;;
    esac
}

# ends_are_tried LOSSY END...
ends_are_tried() {
    local end blamed=() others=() words texts
    # Some ends ask for more memory than any machine has, and must meet a limit before they take all.
    local rank_runner=(prlimit --as=$((6 << 30)))
    # shellcheck disable=SC2034 # For launch.
    [[ $* != *free_list_???=1048576* ]] || rank_runner=(prlimit --as=$((1 << 30)))
    read -ra words < <(words_for_ends "$@" | paste -s -d ' ')
    if [[ $group_name == */strict/* ]]; then
        rm -f "$scratch/fabric"
        words+=("env.LD_PRELOAD=$build/tests/strict/.libs/device.so" "env.RDMUD_STRICT_FOLDER=$scratch")
    fi
    echo "extremes: trying: ${*:2}"
    launch "${@:2}" "${words[@]}"
    if [ "$status" = 0 ]; then
        expect_success
        ! grep -q 'rdmud cannot share memory' "$output" || setting[via]=udp
        [ "${setting[report]}" = 0 ] || expect_reports
        echo "extremes: delivered"
        return
    fi
    ! grep -Eq '^strict: |rank [0-9]+ failed in ' "$output" || fail "a case failed, or a rule was broken"
    expect_error
    texts=$(sed -n '/^----------*$/,/^----------*$/p' "$output")
    for end in "${@:2}"; do
        if grep -Eq "$(words_that_blame "$end")" <<<"$texts"; then
            blamed+=("$end")
        else
            others+=("$end")
        fi
    done
    case ${#blamed[@]} in
    0) fail "the message names none of the parameters" ;;
    1) echo "extremes: refused: ${blamed[0]}" ;;
    *) for end in "${blamed[@]}"; do ends_are_tried "$1" "$end"; done ;;
    esac
    [ "${#others[@]}" = 0 ] || ends_are_tried "$1" "${others[@]}"
}

# ends_hold SALT SIZE FILTER [lossy]: goes on after a finding, and lists them all at the end.
ends_hold() {
    local - line ends findings=() jobs
    read_words
    ends_of_parameters | "$3" | deal "$((${EXTREMES_SEED:-1} * 3 + $1))" "$2" >"$scratch/jobs"
    mapfile -t jobs <"$scratch/jobs"
    ((${#jobs[@]} >= 2)) || fail "ompi_info gave no ranges"
    set +e
    for line in "${jobs[@]}"; do
        read -ra ends <<<"$line"
        (
            set -e
            ends_are_tried "${4-}" "${ends[@]}"
        )
        # shellcheck disable=SC2181 # Testing the subshell itself would switch its `set -e` off.
        [ $? = 0 ] || findings+=("$line")
    done
    [ "${#findings[@]}" = 0 ] || fail "findings with:$(printf '\n  %s' "${findings[@]}")"
}
