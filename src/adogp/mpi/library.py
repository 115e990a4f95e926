"""Load MPI, and refuse a launch that only looks right."""

import os
import subprocess
import sys
from typing import Any

from adogp.errors import AdogpError
from adogp.mpi.environment import launched_tasks, launcher_name
from adogp.mpi.launch import NO_LIBRARY, own_launcher

os.environ.setdefault("OMPI_MCA_osc", "^ucx")  # or Open MPI complains at every window

try:
    import mpi4py

    # `started` initialises MPI, once it has looked at the launcher.
    mpi4py.rc(initialize=False, finalize=True)
    from mpi4py import MPI
except (RuntimeError, ImportError) as error:
    raise AdogpError(f"found no MPI library. {NO_LIBRARY}") from error

__all__ = ["MPI", "cure", "library_name", "srun_interface", "started"]


def library_name() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def srun_interface() -> str:
    """The value of srun's `--mpi` that this library works with."""
    if MPI.get_vendor()[0] == "Open MPI":
        return "pmi2" if MPI.get_vendor()[1][0] < 5 and _links_slurm_pmi() else "pmix"
    return "cray_shasta" if "CRAY" in MPI.Get_library_version() else "pmi2"


def cure() -> str:
    interface = srun_interface()
    return f"Use `srun --mpi={interface}`, `adogp train -n N`, or {own_launcher() or 'the mpiexec of this library'}."


def _certainly_mismatched() -> bool:
    """Launches in which MPI would abort, before we could say why."""
    launcher, vendor = launcher_name(), MPI.get_vendor()[0]
    if vendor == "Open MPI":
        # A site may have built Open MPI 4 for SLURM's PMI-2.
        with_pmi = launcher == "srun --mpi=pmi2" and _links_slurm_pmi()
        return launcher == "MPICH's mpiexec" or (launcher in ("srun --mpi=none", "srun --mpi=pmi2") and not with_pmi)
    wheel = (own_launcher() or "").startswith(sys.prefix)
    return vendor == "MPICH" and wheel and launcher in ("Open MPI's mpiexec", "srun --mpi=pmix")


def _links_slurm_pmi() -> bool:
    try:
        components = subprocess.run(["ompi_info"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return "pmix: s2" in components or "pmix: cray" in components


def started() -> Any:
    """`COMM_WORLD`, with MPI initialised."""
    tasks = launched_tasks()
    refused = not MPI.Is_initialized() and tasks > 1 and _certainly_mismatched()
    if not refused and not MPI.Is_initialized():
        MPI.Init_thread(MPI.THREAD_FUNNELED)
    if refused or (tasks > 1 and MPI.COMM_WORLD.size == 1):
        raise AdogpError(
            f"the launcher ({launcher_name()}) does not match the MPI library ({library_name()}), so its {tasks} "
            f"tasks cannot find each other. {cure()}"
        )
    return MPI.COMM_WORLD
