# shellcheck shell=bash
# shellcheck disable=SC2154 # build, scratch, output and status come from ./run and job.sh.
# Parameters as people type them: names with mistakes, and values in many forms.

# expect_typo NAME PLACE_REGEX LIKELY_NAME: the last job succeeded, and its one warning says this.
expect_typo() {
    expect_success
    expect_warning "Setting: $1 Set: [^:]*$2[^:]* Did you mean $3\?"
    [ "$(grep -c '^A setting looks like' "$output")" = 1 ] || fail "there was not exactly one warning"
    [ "$(grep -c "Setting: *$1\$" "$output")" = 1 ] || fail "$1 was not named exactly once"
}

typo_is_named_once() {
    OMPI_MCA_btl_rdmud_windows=4 launch all-pairs ranks=4 mca.btl_rdmud_if_incude=e0 \
        mca.mtl_rdmud_eager_limit=1k
    expect_reports
    expect_typo btl_rdmud_if_incude --mca btl_rdmud_if_include
    expect_typo mtl_rdmud_eager_limit --mca btl_rdmud_eager_limit
    expect_typo btl_rdmud_windows environment btl_rdmud_window
}

# typo_is_named_under_the_mtl WORD...: both components start.
typo_is_named_under_the_mtl() {
    launch last-word "$@" mca.btl_rdmud_shm_threshold=1k
    expect_typo btl_rdmud_shm_threshold --mca mtl_rdmud_shm_threshold
}

# The mistake is the very reason why rdmud takes no part.
typo_is_named_unasked() {
    launch last-word mca.pml= mca.btl= mca.btl_rdmud_lnk=udp
    expect_typo btl_rdmud_lnk --mca btl_rdmud_link
}

typos_in_files_are_named() {
    mkdir "$scratch/.openmpi"
    printf '# btl_rdmud_old = 1\r\nbtl_rdmud_mut = 1k\r\n' >"$scratch/.openmpi/mca-params.conf"
    echo 'btl_rdmud_rc_maks = 1' >"$scratch/named.conf"
    echo '--mca btl_rdmud_windo 8' >"$scratch/tune.conf"
    HOME=$scratch launch last-word
    expect_typo btl_rdmud_mut "($scratch/.openmpi/mca-params.conf|file that mpirun read)" btl_rdmud_mtu
    launch last-word "mca.mca_base_param_files=$scratch/named.conf"
    expect_typo btl_rdmud_rc_maks "$scratch/named.conf" btl_rdmud_rc_max
    launch_with_option --tune "$scratch/tune.conf"
    expect_typo btl_rdmud_windo "($scratch/tune.conf|file that mpirun read)" btl_rdmud_window
    if [ "$ompi_major" = 4 ]; then # The launcher of Open MPI 5 has only --tune.
        launch_with_option -am "$scratch/named.conf"
        expect_typo btl_rdmud_rc_maks "$scratch/named.conf" btl_rdmud_rc_max
    fi
}

# launch_with_option OPTION...: a short job, with these options of mpirun.
launch_with_option() {
    # shellcheck disable=SC2034 # For launch.
    local launcher_options=("$@")
    launch last-word
}

# Each pair is a variable without its OMPI_MCA_, and the name that was meant.
typos_have_likely_names() {
    local pair variables=() pairs=(
        btl_rdmud_if_incude:btl_rdmud_if_include mtl_rdmud_if_incude:mtl_rdmud_if_include
        common_rdmud_latency:btl_rdmud_latency btl_rdmud_priority:mtl_rdmud_priority
        pml_rdmud_link:btl_rdmud_link rdmud_link:btl_rdmud_link ompi_btl_rdmud_link:btl_rdmud_link
        BTL_RDMUD_LINK:btl_rdmud_link mtl_rdmud_MTU:mtl_rdmud_mtu btl_rdmud_if-include:btl_rdmud_if_include
        btl_rmdud_link:btl_rdmud_link mtl_rdmaud_shm:mtl_rdmud_shm btl_rdma_link:btl_rdmud_link
        btl_rdud_windw:btl_rdmud_window btl_rdmudlink:btl_rdmud_link btl_rdmud_exclude:btl_rdmud_if_exclude
    )
    for pair in "${pairs[@]}"; do
        variables+=("OMPI_MCA_${pair%:*}=1")
    done
    exits_with 0 env "${variables[@]}" ompi_mca_btl_rdmud_mtu=1k OMPI_MCA_btl_rdmud_colour=red \
        "OMPI_MCA_btl_rdmud_$(printf '%0500d' 0)=1" rdmud-info --link udp --if-include lo
    for pair in "${pairs[@]}" ompi_mca_btl_rdmud_mtu:OMPI_MCA_btl_rdmud_mtu; do
        prints stderr "Setting: ${pair%:*} Set: [^:?]* Did you mean ${pair#*:}\?"
    done
    prints stderr 'Setting: btl_rdmud_colour Set: [^:?]*(Setting:|$)'
}

# Every name that ompi_info lists, Open MPI's own included, and rdmud's with their projects in front.
# A job that loads only the BTL knows the MTL's names too.
valid_names_are_no_typos() {
    local variables
    mapfile -t variables < <(ompi_info --all --parsable | awk -F : '
        $4 != "param" || $6 != "value" || $5 ~ /built_links/ { next }
        $3 == "rdmud" { value = substr($0, index($0, ":value:") + 7); project = $2 == "mtl" ? "ompi_" : "opal_"
            print "OMPI_MCA_" $5 "=" value; print "OMPI_MCA_" project $5 "=" value }
        $3 != "rdmud" && $2 ~ /^(btl|mtl|pml|osc|coll)$/ { print "OMPI_MCA_" $5 "=" }')
    [[ ${variables[*]} == *osc_rdma_priority=* && ${variables[*]} == *ompi_mtl_rdmud_priority=* ]] ||
        fail "ompi_info did not list the names"
    exits_with 0 env "${variables[@]}" rdmud-info --link udp --if-include lo
    never_prints stderr .
    job_succeeds last-word 'mca.mtl=^rdmud' mca.mtl_rdmud_shm_threshold=1k mca.mtl_rdmud_window=8 \
        mca.common_rdmud_mtu=1k
}

# Each pair is a text and the number that it means, which rdmud-info shows as the port's MTU.
sizes_are_read_as_typed() {
    local pair text
    for pair in 2KB=2048 2KiB=2048 '2 k=2048' '2 kb =2048' 1.5k=1536 .5K=512 0.001m=1048 '"3k"=3072' \
        "' 3 K '=3072" $'"1500"\r=1500' '900 bytes=900' 900B=900 0x40B=1035 0700=700 +600=600; do
        exits_with 0 env "OMPI_MCA_btl_rdmud_mtu=${pair%=*}" rdmud-info --json --link udp --if-include lo
        json_has "ports/lo/mtu=${pair#*=}"
    done
    for text in 1.024 1,5k 1,024 '1 024' 1.k 2kk 2ms 1e3 '"2k' 0x.8k '2k # two' k 17k 99999999999999999999; do
        exits_with 2 env "OMPI_MCA_btl_rdmud_mtu=$text" rdmud-info
        grep -Fq "mtu cannot be \"$text\"; allowed: auto, or a number" "$scratch/stderr" ||
            fail "the refusal does not name $text"
    done
    for text in rcache_size=0.0000001k rcache_size=-0.5k rcache_size=2000t rcache_size=9000000000000g \
        udp_buffer=8g 'finalize_timeout=2 m' report=maybe; do
        exits_with 2 env "OMPI_MCA_btl_rdmud_$text" rdmud-info
        prints stderr "${text%=*} cannot be"
    done
}

job_takes_sizes_as_typed() {
    printf 'btl_rdmud_%s\r\n' 'max_send_size = "100 KB"' 'rcache_size = 8g' "if_include = 'e1'" \
        'report = "2"' 'verbose = off' >"$scratch/typed.conf"
    launch flood datatypes "${brief[@]}" report= RAILS=1 "mca.mca_base_param_files=$scratch/typed.conf"
    expect_success
    expect_line ' ports=e1$'
    expect_line '^rdmud-sizes: .* protocol=fragment sizes=[0-9]+-102400 '
    ! grep 'rdmud: using' "$output" || fail "verbose was on"
    launch last-word report=True verbose=yes
    expect_success
    expect_reports
    expect_line 'rdmud: using e0'
    ! grep '^rdmud-' "$output" || fail "the report was the long one"
}
