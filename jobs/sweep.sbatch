#!/bin/bash
# One run of a sweep: the array index picks its algorithm, graph and seed. jobs/sweep.sh submits it.
#SBATCH --job-name=adogp-sweep
#SBATCH --nodes=1-2
#SBATCH --ntasks-per-node=2
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
##SBATCH --account=YOUR_ACCOUNT
##SBATCH --partition=YOUR_PARTITION
set -euo pipefail
# module load python openmpi; source ~/adogp/.venv-system/bin/activate
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-$(adogp check --srun-mpi)}

out=${1:?submit this with jobs/sweep.sh}
shift
read -r algorithm topology seed < <(sed -n "${SLURM_ARRAY_TASK_ID}p" "$out/runs.txt")
status=0
srun --kill-on-bad-exit adogp train "$@" --algorithm "$algorithm" --topology "$topology" --seed "$seed" \
  --out "$out/run-$SLURM_ARRAY_TASK_ID" --resume || status=$?
if [ "$status" -eq 75 ]; then
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
