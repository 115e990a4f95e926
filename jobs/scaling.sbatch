#!/bin/bash
# Strong and weak scaling on 1, 2, 4, ... ranks, up to the allocation. Weak scaling makes a pass for each rank.
#   sbatch [--nodes=N --ntasks-per-node=N] jobs/scaling.sbatch FOLDER DATA... [adogp train's options]
#SBATCH --job-name=adogp-scaling
#SBATCH --nodes=1-2
#SBATCH --ntasks-per-node=2
#SBATCH --time=01:00:00
##SBATCH --account=YOUR_ACCOUNT
##SBATCH --partition=YOUR_PARTITION
set -euo pipefail
# module load python openmpi; source ~/adogp/.venv-system/bin/activate
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-$(adogp check --srun-mpi)}

out=${1:?give a folder for the runs, then the data}
shift
for ((ranks = 1; ranks <= SLURM_NTASKS; ranks *= 2)); do
  nodes=$(((ranks * SLURM_JOB_NUM_NODES + SLURM_NTASKS - 1) / SLURM_NTASKS))
  launch=(srun --kill-on-bad-exit --nodes="$nodes" --ntasks="$ranks" adogp train "$@")
  "${launch[@]}" --out "$out/strong-$(printf %05d "$ranks")"
  "${launch[@]}" --out "$out/weak-$(printf %05d "$ranks")" --passes "$ranks"
done
for kind in strong weak; do
  adogp report "$out/$kind"-[0-9]* --no-hindsight --out "$out/$kind.html"
done
