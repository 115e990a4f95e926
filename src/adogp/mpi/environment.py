"""What a launcher tells its processes. Nothing here loads MPI."""

import os
import sys

# SLURM_NTASKS is not among these: it is also set for a lone process in a batch script.
_SIZES = ("SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")


def _first(names: tuple[str, ...]) -> list[int]:
    return [int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()]


def launched_tasks() -> int:
    return max(_first(_SIZES), default=1)


def launched_rank() -> int:
    return next(iter(_first(_RANKS)), 0)


def launcher_name() -> str | None:
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        return "Open MPI's mpiexec"
    if "MPI_LOCALNRANKS" in os.environ:
        return "MPICH's mpiexec"
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        interface = "pmix" if "PMIX_RANK" in os.environ else "pmi2" if "PMI_FD" in os.environ else "none"
        return f"srun --mpi={interface}"
    return "a PMI launcher" if "PMI_SIZE" in os.environ else None


def finish_mpi() -> bool:
    """Finalize MPI if it was started, and say whether ranks waited for each other."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized():
        return False
    together = mpi.COMM_WORLD.size > 1
    mpi.Finalize()
    return together
