#!/bin/bash
# Submit a sweep over algorithms, graphs and seeds, and the job that aggregates it. Prints the two job ids.
#   [ALGORITHMS=... TOPOLOGIES=... SEEDS=...] jobs/sweep.sh FOLDER DATA... [adogp train's options]
set -euo pipefail

out=${1:?give a folder for the sweep, then the data}
shift
jobs=$(dirname "$0")
mkdir -p "$out"
for algorithm in ${ALGORITHMS:-ad-ogp d-ogp d-ogp-allreduce}; do
  for topology in ${TOPOLOGIES:-ring watts-strogatz complete}; do
    for seed in ${SEEDS:-0 1 2}; do
      echo "$algorithm $topology $seed"
    done
    case $algorithm in d-ogp-allreduce | local) break ;; esac # these use no graph
  done
done >"$out/runs.txt"

array=$(sbatch --parsable --array="1-$(wc -l <"$out/runs.txt")" "$jobs/sweep.sbatch" "$out" "$@")
echo "${array%%;*}"
sbatch --parsable --dependency="afterany:${array%%;*}" "$jobs/aggregate.sbatch" "$out"
