# shellcheck shell=bash
# The result lines that every suite prints, and their total.
#
#   PASS NAME    FAIL NAME    SKIP NAME: WHY
#
# Any other line is commentary; output quoted from a test is indented, so it cannot pass for one.

# skip NAME WHY: continuous integration has no excuse for skipping.
skip() {
    if [ "${CI-}" = true ]; then
        echo "FAIL $1: skipped under CI=true: $2"
    else
        echo "SKIP $1: $2"
    fi
}

# quote FILE: the end of a log, indented.
quote() {
    tail -n 40 "$1" | cut -c 1-400 | sed 's/^/    | /'
}

# run_suite NAME COMMAND...: runs a command that prints result lines. If it prints none, or fails
# without saying what failed, that is a failure too. Do not test its status, which is always 0:
# doing so would turn off `set -e` in the command.
run_suite() {
    local - log status
    log=$(mktemp)
    set +e
    (
        set -e
        "${@:2}"
    ) 2>&1 | tee "$log" | grep --text --line-buffered -Ev '^(failed: |[0-9]+ passed, [0-9]+ failed)'
    status=${PIPESTATUS[0]}
    if [ "$status" != 0 ] && ! grep -q '^FAIL ' "$log"; then
        echo "FAIL $1: ended with status $status"
    elif ! grep -Eq '^(PASS|FAIL|SKIP) ' "$log"; then
        echo "FAIL $1: ran no test"
    fi
    rm -f "$log"
}

declare -A jobs_ahead=()

# run_ahead FILE COMMAND...: starts the command in the background, with its output in the file.
run_ahead() {
    mkdir -p "$(dirname "$1")"
    : >"$1"
    echo 1 >"$1.status"
    {
        (
            set -e
            "${@:2}"
        )
        echo $? >"$1.status"
    } >"$1" 2>&1 </dev/null &
    jobs_ahead[$1]=$!
}

# collect FILE COMMAND...: the output and status of what run_ahead started, or else of the command.
collect() {
    if [ -z "${jobs_ahead[$1]-}" ]; then
        "${@:2}"
    else
        tail --pid="${jobs_ahead[$1]}" --follow --lines=+1 "$1"
        return "$(<"$1.status")"
    fi
}

# Copies its input, then repeats the failures and prints the total. Fails if anything did.
tally() {
    local line passed=0 skipped=0 failures=() total
    while IFS= read -r line || [ -n "$line" ]; do
        printf '%s\n' "$line"
        case $line in
        'PASS '*) passed=$((passed + 1)) ;;
        'SKIP '*) skipped=$((skipped + 1)) ;;
        'FAIL '*) failures+=("${line#FAIL }") ;;
        esac
    done
    [ "${#failures[@]}" = 0 ] || printf 'failed: %s\n' "${failures[@]}"
    total="$passed passed, ${#failures[@]} failed"
    [ "$skipped" = 0 ] || total+=", $skipped skipped"
    echo "$total"
    [ "${#failures[@]}" = 0 ]
}
