# shellcheck shell=bash
# shellcheck disable=SC2154 # probes comes from bench/rounds.
# Takes the figures of the probes that have a counterpart from the OSU programs in $BENCH_OSU.

# osu_program PROBE: its name, the column of its figure, and the unit. Fails if there is none.
osu_program() {
    case ${1%:*} in
    latency) echo osu_latency 2 us ;;
    bandwidth) echo osu_bw 2 MB/s ;;
    bandwidth-both-ways) echo osu_bibw 2 MB/s ;;
    rate) echo osu_mbw_mr 3 msg/s ;;
    *) return 1 ;;
    esac
}

# One job for each program, over the range of its probes' sizes, which must be powers of two.
run_osu() {
    local metric sizes name column unit path
    for metric in $(printf '%s\n' "${probes[@]%:*}" | awk '!seen[$0]++'); do
        sizes=$(printf '%s\n' "${probes[@]}" | sed -n "s/^$metric://p" | numfmt --from=iec | sort -n)
        read -r name column unit < <(osu_program "$metric") || return
        path=$(find "$BENCH_OSU" -type f -name "$name" -perm -u+x -print -quit)
        [ -n "$path" ] || die "$BENCH_OSU holds no $name"
        launch "$path" -m "$(head -n 1 <<<"$sizes"):$(tail -n 1 <<<"$sizes")" || return
        awk -v metric="$metric" -v column="$column" -v unit="$unit" -v sizes=" ${sizes//$'\n'/ } " '
            index(sizes, " " $1 " ") { print metric "\t" $1 "\t" $column "\t" unit; figures++ }
            END { exit !figures }' job.out || return
    done
}
