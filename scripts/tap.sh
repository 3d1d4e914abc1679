# shellcheck shell=bash
# Result lines from the verdicts of automake's TAP driver. Source lib.sh and results.sh first.

# report_tap NAME TEST LOG: one line for each case in the log that the driver wrote for TEST, with
# what a failing case printed. What went wrong outside the cases is one more failure, NAME/exit.
report_tap() {
    local line title reason_follows name='' said=() faults='' failures=0 verdicts=0 explaining=
    while IFS= read -r line; do
        if [[ $line =~ ^(PASS|FAIL|SKIP):\ "$2"\ [0-9]+(\ -\ |\ #\ SKIP\ )?(.*) ]]; then
            title=${BASH_REMATCH[3]} reason_follows='# '
            name=$1${title:+/${title%% Could not run test: *}}
            # A failed setup or teardown gives its reason in the title, and in unmarked lines after it.
            if [[ $title == *' Could not run test: '* ]]; then
                said+=("$title") reason_follows=
            fi
            explaining=
            case ${BASH_REMATCH[1]} in
            PASS) echo "PASS $name" ;;
            SKIP) skip "$name" "$(printf '%s\n' skipped "${said[@]}" | tail -n 1)" ;;
            FAIL)
                echo "FAIL $name" && quote_lines "${said[@]}"
                failures=$((failures + 1)) explaining=yes
                ;;
            esac
            said=() verdicts=$((verdicts + 1))
        elif [[ $line == "ERROR: $2 - exited with status "* && $failures != 0 && -z $faults ]]; then
            continue # The failed cases account for the status.
        elif [[ $line == "ERROR: $2 "* ]]; then
            line=${line#"ERROR: $2 "}
            faults+="${faults:+; }${line#- }"
        elif [[ $line =~ ^(#\ )?(not\ )?ok\ |^1\.\.[0-9] ]]; then
            continue # The driver has judged these.
        elif [[ -n $explaining && $line == "$reason_follows"* ]]; then
            quote_lines "$line" # cmocka gives its reason after the verdict.
        else
            said+=("$line")
        fi
    done <"$3"
    if [ -n "$faults" ] || [ "$verdicts" = 0 ]; then
        echo "FAIL $1/exit: ${faults:-no case ran}${name:+; the last case to end was ${name##*/}}"
        quote_lines "${said[@]}"
    fi
}

# quote_lines [LINE...]
quote_lines() {
    [ $# = 0 ] || printf '    | %s\n' "$@"
}

# run_tap NAME PROGRAM...: runs and reports programs that `make check` cannot run.
run_tap() {
    local program
    for program in "${@:2}"; do
        sh "$RDMUD_ROOT/build-aux/tap-driver.sh" --test-name "$program" --log-file "$program.log" \
            --trs-file /dev/null -- "$RDMUD_ROOT/scripts/tap-test" "$program" >/dev/null || return
        report_tap "$1" "$program" "$program.log"
    done
}
