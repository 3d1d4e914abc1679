# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # Variables are shared with ./run and tests/mpi/job.sh.
# A Slurm cluster on the hosts of tests/rig/two-hosts. Its daemons end with them.

write_slurm_configuration() {
    cat >/etc/slurm/slurm.conf <<SETTINGS
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
StateSaveLocation=$scratch/slurm
SlurmdSpoolDir=$scratch/slurm/%n
SlurmdPidFile=$scratch/slurm/%n.pid
TmpFS=$scratch/slurm/tmp-%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MessageTimeout=60
MailProg=/bin/true
NodeName=n[1-2] CPUs=2
PartitionName=all Nodes=ALL Default=YES
SETTINGS
    # Version 2 of the plugin would ask systemd for a group, even though nothing here uses one.
    echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
}

start_slurm() {
    local tries
    printf '%s\n' '127.0.0.1 localhost' '10.77.0.1 n1' '10.77.0.2 n2' >/etc/hosts
    write_slurm_configuration
    mkdir -p /run/munge "$scratch"/slurm/{,tmp-}n{1,2}
    chown -R root: /etc/munge /var/{lib,log}/munge
    munged
    slurmctld -D &
    slurmd -D &
    "$RDMUD_ROOT/tests/rig/two-hosts" --agent n2 slurmd -D &
    for ((tries = 0; tries < 120; tries++)); do
        [ "$(sinfo --noheader --states=idle --format=%D)" != 2 ] || return 0
        sleep 1
    done
    fail "Slurm's nodes did not come up"
}

# In the place of job.sh's mpirun. srun takes the MCA parameters from the environment.
command_for_srun() {
    local i
    job_command=(env)
    for i in "${!mpirun_options[@]}"; do
        [ "${mpirun_options[i]}" != --mca ] ||
            job_command+=("OMPI_MCA_${mpirun_options[i + 1]}=${mpirun_options[i + 2]}")
    done
    job_command+=(srun --mpi=pmix "--nodes=${setting[hosts]}" "--ntasks=${setting[ranks]}" "${program[@]}")
}

# Runs on n1.
check_slurm_jobs() {
    local crowd=(ranks=4 all-pairs wildcards collectives --max-size=131072 --effort=3)
    start_slurm
    prepare_jobs
    # shellcheck disable=SC2317 # launch calls it.
    command_for_two_hosts() { command_for_srun; }
    job_succeeds "${ship_btl[@]}" "${ship_cases[@]}" hosts=1 if_include=lo
    job_succeeds "${ship_btl[@]}" "${ship_cases[@]}"
    job_succeeds "${ship_mtl[@]}" "${ship_cases[@]}"
    job_succeeds "${ship_btl[@]}" "${crowd[@]}"
    job_succeeds "${ship_mtl[@]}" "${crowd[@]}" least.shm_bytes=1
    # The sender is in MPI_Finalize, which Slurm does not hold up, while its burst overruns the receiver.
    job_succeeds "${ship_btl[@]}" compute-last progress=manual finalize_timeout=500 --pause=4 udp_buffer=8192
    launch "${ship_btl[@]}" both-ways window=1
    [ "$status" != 0 ] || fail "a wrong parameter did not end the job"
    grep -q '2 to 8192' "$output" || fail "a wrong parameter is not explained"
    timeout 180 srun --mpi=pmix --nodes=2 "$(command -v rdmud-check)" --timeout 30 ||
        fail "rdmud-check found a fault"
}

check_slurm() {
    touch /etc/hosts /etc/slurm/{slurm,cgroup}.conf # They are not leftovers of rdmud.
    unpack_tarball
    env -C rdmud ./configure "$quick"
    install_and_remove "$RDMUD_ROOT/tests/rig/two-hosts" "$self" "$published" slurm-jobs
}
