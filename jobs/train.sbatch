#!/bin/bash
# One long run, which checkpoints at the warning signal and requeues itself until it has finished.
#   sbatch [--nodes=N --ntasks-per-node=N --time=T] jobs/train.sbatch RUN_FOLDER DATA... [adogp train's options]
#SBATCH --job-name=adogp-train
#SBATCH --nodes=1-2
#SBATCH --ntasks-per-node=2
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
##SBATCH --account=YOUR_ACCOUNT
##SBATCH --partition=YOUR_PARTITION
set -euo pipefail
# module load python openmpi; source ~/adogp/.venv-system/bin/activate
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-$(adogp check --srun-mpi)}

out=${1:?give a folder for the run, then the data}
shift
status=0
srun --kill-on-bad-exit adogp train "$@" --out "$out" --resume || status=$?
if [ "$status" -eq 75 ]; then # stopped early, with a checkpoint
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
