# shellcheck shell=bash
# shellcheck disable=SC2154 # build, scratch, output and the like come from tests/mpi/run and job.sh.
# Fails rdmud's calls one at a time, each in a job of its own; faults.h says how.
#
# A fault is "SITE RANK FROM TIMES ERROR", where RANK may be `all` and ERROR 0. Its job must
#   carry on   exit 0 with every byte right and nothing leaked, or
#   end        with a message of rdmud's that names the error, or
#   wait       after such a warning, if the call fails for good.
#
#   SWEEP_ONLY=REGEX  only the faults whose description matches
#   SWEEP_JOBS=N      so many jobs at a time; 2

# launch_watched WORD...: as launch, but never fails. If `patience` is set, it ends a job so many
# seconds after that has said why it waits.
launch_watched() {
    local libraries=$build/tests/strict/.libs/faults.so job waited=0
    [[ "${group_settings[*]}" != *RDMUD_STRICT_PROFILE* ]] || libraries+=:$build/tests/strict/.libs/device.so
    rm -f "$scratch/fabric"
    read_words "env.LD_PRELOAD=$libraries" "env.RDMUD_STRICT_FOLDER=$scratch" "$@"
    translate_settings
    choose_command
    output=$scratch/output status=0
    echo "+ ${job_command[*]}" >"$output"
    CASES_OUTPUT=$output timeout --kill-after=5 "${setting[deadline]}" "${job_command[@]}" >>"$output" 2>&1 &
    job=$!
    while [ -n "${patience-}" ] && [ "${setting[env.RDMUD_SWEEP_TIMES]-}" = 0 ] && kill -0 "$job" 2>/dev/null; do
        sleep 0.5
        if grep -Eq 'keeps trying|if that lasts' "$output" && names_the_error &&
            ((++waited > 2 * patience)) && kill "$job" 2>/dev/null; then
            wait "$job" || true
            status=waits
            return
        fi
    done
    wait "$job" || status=$?
}

# The starts of rdmud's messages, up to an argument.
message_starts() {
    sed -n '/^\[/{n;s/^[^%]\{0,10\}%s//;s/%.*//;p}' "$RDMUD_ROOT/help-rdmud.txt"
    echo '] rdmud: cannot '
}

names_the_error() {
    local error
    error=$(sed 1q "$scratch/injected" 2>/dev/null) || return
    [ "$error" != 'Cannot allocate memory' ] || error+='|out of memory'
    grep -Fqf <(message_starts) "$output" && grep -Eq "$error" "$output"
}

stayed_on_link() {
    ! grep '^rdmud: rank=' "$output" | grep -Eqv " link=${setting[via]} "
}

# What became of the last job. All that is wrong starts with BAD.
verdict() {
    if grep -Eq '^strict: ' "$output"; then
        echo "BAD: broke a rule"
    elif grep -q '^sweep: leaked' "$output"; then
        echo "BAD: leaked"
    elif grep -Eq 'rank [0-9]+ failed in ' "$output"; then
        echo "BAD: a case failed"
    elif [ "$status" = waits ]; then
        echo waits
    elif ((status == 124 || status == 137)); then
        echo "BAD: hung"
    elif grep -Eq 'Process received signal|exited on signal' "$output"; then
        echo "BAD: crashed"
    elif [ "$status" != 0 ]; then
        names_the_error && echo ended || echo "BAD: ended without naming the cause"
    elif [ "$(grep -c '^cases: rank=' "$output")" != "${setting[ranks]}" ]; then
        echo "BAD: not every rank finished"
    elif ! stayed_on_link && ! grep -Fqf <(message_starts) "$output"; then
        echo "BAD: took a slower link without a word"
    else
        [ -e "$scratch/injected" ] && echo "carried on" || echo "not reached"
    fi
}

# describe_site SITE: with functions and lines for offsets.
describe_site() {
    local parts part library text
    IFS=@ read -ra parts <<<"$1"
    text=${parts[0]}
    for part in "${parts[@]:1}"; do
        library=$(echo "$build"/stage/*/"${part%+*}")
        text+=" < $(addr2line --functions --pretty-print --basenames -e "$library" "${part#*+}")"
    done
    echo "${text// (discriminator [0-9])/}"
}

# launch_with_fault SITE RANK FROM TIMES ERROR WORD...
launch_with_fault() {
    launch_watched "env.RDMUD_SWEEP_SITE=$1" "env.RDMUD_SWEEP_RANK=${2#all}" "env.RDMUD_SWEEP_FROM=$3" \
        "env.RDMUD_SWEEP_TIMES=$4" "env.RDMUD_SWEEP_ERROR=$5" "${@:6}"
}

# fault_gives VERDICT REGEX SITE RANK FROM TIMES ERROR WORD...: and the job's output matches.
fault_gives() {
    local patience=
    [ "$1" != waits ] || patience=1
    launch_with_fault "${@:3}"
    cat "$output"
    [ "$(verdict)" = "$1" ] || fail "the verdict is '$(verdict)', not '$1'"
    grep -Eq "$2" "$output" || fail "the job did not say: $2"
}

# first_fault_in FUNCTION CALL VERDICT REGEX WORD...: the same, for rank 0's first such call there.
first_fault_in() {
    local site
    find_sites "${@:5}"
    while read -r _ site; do
        if [[ $site == "$2"@* && $(describe_site "$site") == "$2 < $1 at "* ]]; then
            fault_gives "$3" "$4" "$site" 0 1 1 0 "${@:5}"
            return
        fi
    done <"$scratch/sites.0"
    fail "$1 did not call $2"
}

# try_fault SITE RANK FROM TIMES ERROR WORD...: prints the verdict, and keeps the log of a bad one.
try_fault() {
    local scratch=$scratch result log description
    description="$(describe_site "$1") (rank=$2 from=$3 times=$4 errno=$5)"
    [[ $description =~ ${SWEEP_ONLY-} ]] || return 0
    scratch=$(mktemp -d -p "$scratch")
    launch_with_fault "$@"
    result=$(verdict)
    if [[ $result == BAD* ]]; then
        mkdir -p "$build/logs/$group_name"
        log=$(mktemp -p "$build/logs/$group_name" "${1%%@*}.XXXX.log")
        cp "$output" "$log"
        description+=", see $log"
    fi
    echo "$result | $description"
    rm -rf "$scratch"
}

# list_faults: from the sites of the last job. Each fails at its first call. The first site at each
# place in the code also fails halfway through its calls, and for good; a verb that creates fails
# with EIO too, and a send with ENOMEM. What an earlier test of this run has tried on the same link
# is left out, but for the components' part in it: the first failure of each of traffic's mallocs.
list_faults() {
    local done=$run_folder/swept-${setting[via]}
    touch "$done"
    awk -v "done=$done" 'FILENAME == done { was_swept[$1]; next }
        $2 ~ /^munmap/ { next }
        { rank = substr(FILENAME, length(FILENAME)); count[$2, rank] = $1; if (!seen[$2]++) sites[++n] = $2 }
        END {
            for (i = 1; i <= n; i++) {
                site = sites[i]
                split(site, part, "@")
                place = part[1] part[2]
                first = count[site, 0] ? 0 : 1
                later = count[site, 1] > 1 ? 1 : 0
                calls = count[site, later]
                destroys = site ~ /^ibv_(de|close)/
                if (site in was_swept ? site !~ /^malloc/ || calls < 2 : destroys && place in was_swept) continue
                print site "\n" place >> done
                print site, first, 1, 1, 0
                if (destroys || place in was_swept) { was_swept[place]; continue }
                was_swept[place]
                if (site ~ /^ibv_(create|reg)/) print site, first, 1, 1, 5
                if (site ~ /^ibv_post_send/) print site, first, 1, 0, 12
                print part[1] "@" part[2], "all", 1, 0, 0
                if (calls > 1) print site, later, int(calls / 2) + 1, 1, 0
                if (calls > 9) print part[1] "@" part[2], later, int(calls / 2) + 1, 0, 0
            }
        }' "$done" "$scratch"/sites.[01]
}

# try_faults WORD...: those that standard input lists.
try_faults() {
    local fault
    while read -ra fault; do
        while (($(jobs -pr | wc -l) >= ${SWEEP_JOBS:-2})); do
            wait -n || true
        done
        try_fault "${fault[@]}" "$@" </dev/null &
    done
    wait
}

# find_sites WORD...
find_sites() {
    launch_watched "$@"
    cat "$output"
    [ "$(verdict)" = "not reached" ] || fail "without a fault, the job $(verdict)"
    expect_reports
}

# every_call_may_fail WORD...
every_call_may_fail() {
    local started=$SECONDS patience
    find_sites "$@"
    patience=$((8 + 3 * (SECONDS - started))) # enough to move to another path
    list_faults >"$scratch/faults"
    try_faults "$@" <"$scratch/faults" | tee "$scratch/verdicts"
    echo "sites in this job: $(cut -d ' ' -f 2 "$scratch"/sites.[01] | sort -u | wc -l)"
    cut -d '|' -f 1 "$scratch/verdicts" | sort | uniq -c
    ! grep '^BAD' "$scratch/verdicts" || fail "those faults were not dealt with"
    [ -n "${SWEEP_ONLY-}" ] || [ "$(wc -l <"$scratch/verdicts")" = "$(wc -l <"$scratch/faults")" ] ||
        fail "some faults have no verdict"
    (($(grep -vc '^not reached' "$scratch/verdicts") > 2 * $(grep -c '^not reached' "$scratch/verdicts"))) ||
        fail "too few faults were reached to show anything"
}
