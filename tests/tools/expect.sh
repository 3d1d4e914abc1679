# shellcheck shell=bash
# shellcheck disable=SC2154 # build and scratch come from tests/mpi/run.
# Running the installed tools, and judging what they print.

# exits_with STATUS COMMAND...: leaves what it printed in $scratch/stdout and $scratch/stderr.
exits_with() {
    local status=0
    echo "+ ${*:2}"
    PATH=$build/stage/bin:$PATH timeout --kill-after=5 "${DEADLINE:-180}" "${@:2}" \
        >"$scratch/stdout" 2>"$scratch/stderr" || status=$?
    cat "$scratch/stdout" "$scratch/stderr"
    [ "$status" = "$1" ] || fail "the status is $status, not $1"
}

# on_hosts STATUS SET_UP [RIG_SETTING...] -- COMMAND...: the same on n1, after the shell text SET_UP.
on_hosts() {
    local status=$1 set_up=$2 settings=()
    for ((; $# > 2; )); do
        [ "$3" != -- ] || break
        settings+=("$3")
        shift
    done
    unshare --map-root-user --net true 2>/dev/null || [ "$EUID" = 0 ] ||
        cannot_run "this system does not let $(id -un) create namespaces"
    exits_with "$status" env "${settings[@]}" "$RDMUD_ROOT/tests/rig/two-hosts" \
        bash -ec "$set_up"$'\nexec "$@"' - "${@:4}"
}

# prints stdout|stderr REGEX...: each matches, with every run of white space taken as one space.
prints() {
    local expression text
    text=$(tr -s '[:space:]' ' ' <"$scratch/$1")
    for expression in "${@:2}"; do
        [[ $text =~ $expression ]] || fail "$1 lacks: $expression"
    done
}

# never_prints stdout|stderr REGEX
never_prints() {
    if grep -E -e "$2" "$scratch/$1"; then
        fail "$1 has: $2"
    fi
}

# json_has PATH=REGEX...: stdout is JSON, and the value at each path matches in full. An item of
# a list goes by its name or its topic: ports/e0/state=chosen.
json_has() {
    local claim
    perl -MJSON::PP -0777 -ne 'binmode STDOUT, ":utf8";
        sub walk {
            my ($path, $node) = @_;
            if (ref $node eq "HASH") { walk("$path/$_", $node->{$_}) for keys %$node }
            elsif (ref $node) { walk(ref $_ ? "$path/" . ($_->{name} // $_->{topic}) : $path, $_) for @$node }
            else { print substr($path, 1), "=", $node // "null", "\n" }
        }
        walk("", decode_json($_))' "$scratch/stdout" >"$scratch/values" || fail "stdout is not JSON"
    for claim in "$@"; do
        grep -Eqx -e "$claim" "$scratch/values" || fail "the JSON lacks: $claim"
    done
}

# explains_itself PROGRAM: help and version work, and the manual has every flag of the help.
explains_itself() {
    local flag flags
    exits_with 0 "$1" --version
    prints stdout "^$1 [0-9]+\.[0-9]+\.[0-9]+ links: .*udp"
    exits_with 0 "$1" --help
    prints stdout "^Usage: .*$1" 'Exit status'
    flags=$(grep -Eo '^  (-h, )?--[a-z-]+' "$scratch/stdout" | grep -Eo -e '--.*')
    for flag in $flags; do
        grep -Fq -e "${flag//-/\\-}" "$build/stage/share/man/man1/$1.1" || fail "the manual lacks $flag"
    done
    exits_with 2 "$1" --jsno
    prints stderr '"--jsno" is not an option'
    exits_with 2 "$1" --link
    prints stderr '--link needs a value'
}
