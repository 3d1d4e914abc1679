# shellcheck shell=bash
# Turns what bench/run was asked for into the jobs of one round.
# A plan has a line for each mpirun: network, transport, link, seconds, probes, mpirun's flags.
# shellcheck disable=SC2154 # The option_ variables are bench/run's.

STAMPED_PROBES='@(arrival|pipeline|irregular|sudden-pause):*'

# expand_probes NAMES:SIZES...: one NAME:SIZE a line, for each pair from the comma-separated lists.
expand_probes() {
    local group name size names sizes
    for group in "$@"; do
        IFS=, read -ra names <<<"${group%%:*}"
        IFS=, read -ra sizes <<<"${group#*:}"
        for name in "${names[@]}"; do
            for size in "${sizes[@]}"; do
                echo "$name:$size"
            done
        done
    done
}

# wanted_probes MEASURE...: lines of "network probe", perhaps repeated.
wanted_probes() {
    local measure networks network probes groups
    for measure in "$@"; do
        if [[ $measure == *:* ]]; then
            networks=clean probes=$measure
        else
            read_row measures "$measure" _ networks probes
        fi
        read -ra groups <<<"$probes"
        for network in ${option_network:-$networks}; do
            expand_probes "${groups[@]}" | sed "s/^/$network /"
        done
    done
}

# Joins the probes of each network into one job. Those that count, and whole programs, take a job of their own,
# which for `work` has all the sizes. So does fetch-and-op, since a window makes Open MPI poll more from then on.
group_probes() {
    awk '!seen[$0]++ {
             job = $2 ~ /^(instructions|steady|zero-copy|fetch-and-op|hpcc|lammps|gromacs):/ ? $0 : $1
             job = $2 ~ /^work:/ ? $1 " work" : job
             if (!(job in line)) { order[++jobs] = job; line[job] = $1 }
             line[job] = line[job] " " $2
         }
         END { for (i = 1; i <= jobs; i++) print line[order[i]] }'
}

# transports_of FABRIC: lines of name, link, omits and flags; the variants follow the first rdmud.
transports_of() {
    local name fabric link omits flags variant=0
    for name in ${option_transports:-$(names_in transports)}; do
        read_row transports "$name" fabric link omits flags
        [ "$fabric" = "$1" ] || continue
        [ "$link" = - ] || flags+=" --mca common_rdmud_report 1 $option_rdmud_flags"
        printf '%s\t%s\t%s\t%s\n' "$name" "$link" "$omits" "$flags"
        while [ "$link" != - ] && [ "$variant" -lt "${#option_variants[@]}" ]; do
            printf '%s\t%s\t%s\t%s\n' "variant-$((variant + 1))" "$link" "$omits" \
                "$flags ${option_variants[variant]}"
            variant=$((variant + 1))
        done
    done
}

# probes_without PATTERN PROBES: those of the space-separated probes that the pattern does not match.
probes_without() {
    local all probe kept=()
    read -ra all <<<"$2"
    for probe in "${all[@]}"; do
        # shellcheck disable=SC2053 # It is a pattern.
        [[ $probe == $1 ]] || kept+=("$probe")
    done
    echo "${kept[*]}"
}

# write_plan MEASURE...
write_plan() {
    local jobs network probes rig fabric device seconds transports name link omits flags kept
    jobs=$(wanted_probes "$@" | group_probes)
    while read -r network probes; do
        read_row networks "$network" rig fabric device seconds _
        if [[ $rig == hosts && $(probes_without "$STAMPED_PROBES" "$probes") != "$probes" ]]; then
            echo "bench: leaving out the probes with time stamps, since two hosts share no clock" >&2
            probes=$(probes_without "$STAMPED_PROBES" "$probes")
        fi
        transports=$(transports_of "$fabric")
        [ -n "$transports" ] || die "none of the chosen transports runs on the network $network"
        while IFS=$'\t' read -r name link omits flags; do
            kept=$(probes_without "$omits" "$probes")
            [ -n "$kept" ] || continue
            printf '%s\t' "$network" "$name" "$link" "${option_seconds:-$seconds}" "$kept"
            flags=${flags//@NEWER_UCX@/-x LD_LIBRARY_PATH=$NEWER_UCX_DIR/lib}
            flags=${flags//@NEWER_LIBFABRIC@/-x LD_LIBRARY_PATH=$NEWER_LIBFABRIC_DIR/lib}
            echo "${flags//@DEVICE@/${option_device:-$device}}"
        done <<<"$transports"
    done <<<"$jobs"
}

# jobs_on_rig RIG <PLAN
jobs_on_rig() {
    awk -F '\t' -v rig="$1" 'FILENAME != "-" { rig_of[$1] = $2; next } rig_of[$1] == rig' \
        <(table networks) -
}
