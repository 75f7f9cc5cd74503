#!/usr/bin/env bash
# Runs a study under Slurm. Five minutes before the time limit it saves, stops and requeues itself, until all is done.
# Submit it from the patchsweep folder, with the arguments of `patchsweep run`. For a 32B model on two nodes of four
# 80 GB GPUs, as four groups of two:
#
#   ./run build --cuda
#   ./run patchsweep fetch study.toml --model allenai/OLMo-2-0325-32B-Instruct
#   sbatch --nodes 2 --ntasks-per-node 4 --gpus-per-node 4 --cpus-per-task 4 --time 12:00:00 \
#     cluster/patchsweep.sbatch study.toml --out runs/32b --model allenai/OLMo-2-0325-32B-Instruct --tp 2
#
# PATCHSWEEP_MPIRUN holds further options for mpirun, such as "--with-ft ulfm".
#
#SBATCH --job-name=patchsweep
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

readonly work_left=75
if [[ ! -x ./run ]]; then
  echo "submit this script from the patchsweep folder, or name that with sbatch --chdir" >&2
  exit 2
fi
read -ra options <<<"${PATCHSWEEP_MPIRUN:-}"

# Open MPI starts a rank for each of the allocation's tasks, which SLURM_NTASKS does not tell at every site.
# bash runs a trap only between commands or in `wait`, so mpirun goes to the background.
./run mpirun --bind-to none "${options[@]}" patchsweep run "$@" &
launcher=$!
drained=false
trap 'drained=true; kill -USR1 "$launcher"' USR1

# A signal ends `wait` early. Waiting again gives the true status, even if mpirun has ended meanwhile.
while kill -0 "$launcher" 2>/dev/null; do wait "$launcher"; done
wait "$launcher"
status=$?

# Ranks that are signalled while they start have no handler yet, and die of it.
if ((status == work_left)) || { $drained && ((status > 128)); }; then
  echo "work is left; requeueing job $SLURM_JOB_ID" >&2
  scontrol requeue "$SLURM_JOB_ID" && exit 0
fi
exit "$status"
