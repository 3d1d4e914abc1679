# shellcheck shell=bash
# shellcheck disable=SC2154 # probes comes from bench/rounds.
# Whole programs from Debian's packages. The probe's number is the size of the problem.

# HPC Challenge on a grid of 1 by 2, with a matrix of that order.
run_hpcc() {
    local order=${probes[0]#*:}
    sed -E "s/^[0-9]+( +Ns)/$order\\1/; s/^[0-9]+( +Ps)/1\\1/" \
        /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
    rm -f hpccoutf.txt
    launch env OPENBLAS_NUM_THREADS=1 hpcc || return
    grep -qx Success=1 hpccoutf.txt || return
    awk -F = -v order="$order" '
        function figure(name, unit) { print "hpcc-" name "\t" order "\t" $2 "\t" unit }
        $1 == "RandomlyOrderedRingLatency_usec" { figure("ring-latency", "us") }
        $1 == "RandomlyOrderedRingBandwidth_GBytes" { figure("ring-bandwidth", "GB/s") }
        $1 == "PTRANS_GBs" { figure("ptrans", "GB/s") }
        $1 == "MPIRandomAccess_GUPs" { figure("random-access", "GUP/s") }
        $1 == "MPIFFT_Gflops" { figure("fft", "Gflop/s") }' hpccoutf.txt
}

# LAMMPS: 500 steps of a Lennard-Jones liquid in a cube of that many lattice cells a side.
run_lammps() {
    local cells=${probes[0]#*:}
    cat >liquid.in <<INPUT
lattice fcc 0.85
region cube block 0 $cells 0 $cells 0 $cells
create_box 1 cube
create_atoms 1 box
mass 1 1
velocity all create 2 1234
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix move all nve
run 500
INPUT
    launch env OMP_NUM_THREADS=1 lmp -in liquid.in -log none || return
    awk -v cells="$cells" '/^Loop time of/ { print "lammps-time\t" cells "\t" $4 "\ts"; found = 1 }
        END { exit !found }' job.out
}

# prepare_water NANOMETRES FOLDER: the run input of a cube of water, with PME.
prepare_water() {
    mkdir "$2"
    cd "$2" || return
    printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spce.itp"' \
        '[ system ]' water '[ molecules ]' >topol.top
    printf '%s\n' 'nsteps = 200' 'dt = 0.0005' 'coulombtype = PME' 'gen-vel = yes' 'gen-seed = 1' >grompp.mdp
    gmx solvate -cs spc216.gro -box "$1" -p topol.top -o conf.gro && gmx grompp
}

# GROMACS: 200 steps of water in a cube of that many nanometres a side.
run_gromacs() {
    local side=${probes[0]#*:}
    local water=water-$side
    [ -e "$water/topol.tpr" ] || (prepare_water "$side" "$water") >job.err 2>&1 || return
    launch env OMP_NUM_THREADS=1 gmx_mpi -nobackup mdrun -s "$water/topol.tpr" -deffnm "$water/run" \
        -pin off -noconfout || return
    awk -v side="$side" '$1 == "Time:" { print "gromacs-time\t" side "\t" $3 "\ts"; found = 1 }
        END { exit !found }' "$water/run.log"
}
