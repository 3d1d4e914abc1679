# shellcheck shell=bash
# Reading bench/tables, for bench/run and bench/rounds. Sets BENCH, and brings in scripts/lib.sh.

BENCH=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=scripts/lib.sh
source "$BENCH/../scripts/lib.sh"
# shellcheck source=bench/newer_peers.sh
source "$BENCH/newer_peers.sh"

# table NAME: its rows, with tabs between the fields.
table() {
    sed -E '/^(#|$)/d; s/ *\| */\t/g' "$BENCH/tables/$1"
}

# names_in TABLE
names_in() {
    table "$1" | cut -f 1 | paste -s -d ' '
}

# read_row TABLE NAME VARIABLE...: sets the variables to the fields after the name; the last one
# takes all that remain.
read_row() {
    local row_text
    row_text=$(table "$1" | awk -F '\t' -v name="$2" '$1 == name')
    [ -n "$row_text" ] || die "'$2' is not one of the $1: $(names_in "$1")"
    IFS=$'\t' read -r _ "${@:3}" <<<"$row_text"
}
