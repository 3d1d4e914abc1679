# shellcheck shell=bash
# shellcheck disable=SC2154 # build, scratch and output come from tests/mpi/run and job.sh.
# Holds a build to the interface of every release. A release adds two files here, which never change:
#
#   VERSION-names.txt   what offered_names printed
#   VERSION-values.txt  for each parameter: its name; btl, mtl or both; its least and its greatest
#                       number, if it takes numbers; and the words that it takes

# Every name that a user or a script may depend on, with its kind in front.
offered_names() {
    local side tool
    for side in btl mtl; do
        component_info "$side" | awk -F : '$4 == "param" || $4 == "pvar" { print $4, $5 }'
    done
    job_succeeds last-word >&2
    grep '^rdmud: rank=0 ' "$output" | grep -Eo '[a-z_]+=' | sed 's/^/report /'
    for tool in rdmud-info rdmud-check; do
        "$build/stage/bin/$tool" --help | sed -En "s/^ +(-[a-z], )?(--[a-z-]+).*/$tool \2/p"
    done
    on_hosts 0 '' -- rdmud-info --json --link udp >&2
    grep -Eo '"[a-z_]+":' "$scratch/stdout" | sed 's/^/json /'
    "$RDMUD_ROOT/configure" --help | sed -En 's/^  --(with|without|enable|disable)-([a-z-]+).*/configure \2/p'
}

released_names_are_offered() {
    offered_names >"$scratch/offered"
    cat "$RDMUD_ROOT"/tests/released/*-names.txt >"$scratch/released"
    if grep -Fxvf "$scratch/offered" "$scratch/released"; then
        fail "the build no longer offers those"
    fi
}

released_values_are_allowed() {
    local side column variables
    cat "$RDMUD_ROOT"/tests/released/*-values.txt >"$scratch/released"
    for side in btl mtl; do
        allowed_values "$side" >"$scratch/allowed"
        awk -v "side=$side" 'function is_number(text) { return text ~ /^-?[0-9]+$/ }
            FILENAME == ARGV[1] {
                if (is_number($2)) { least[$1] = $2; most[$1] = $3 }
                for (i = 2; i <= NF; i++) takes[$1, $i]
                next
            }
            $2 == side || $2 == "both" {
                for (i = 3; i <= NF; i++)
                    if (!(($1, $i) in takes) && !(is_number($i) && $1 in least && $i >= least[$1] && $i <= most[$1])) {
                        print side "_rdmud_" $1 " no longer takes " $i
                        faults++
                    }
            }
            END { exit faults > 0 }' "$scratch/allowed" "$scratch/released" || fail "a released value is gone"
    done
    # The help may promise more than is accepted, so the code that reads the shared ones gets them too.
    for column in 3 4 5; do
        mapfile -t variables < <(awk -v "i=$column" '$2 == "both" && i <= NF { print "OMPI_MCA_btl_rdmud_" $1 "=" $i }' \
            "$scratch/released")
        exits_with 1 env "${variables[@]}" rdmud-info --if-include none0
    done
}
