"""Set a run up on every rank: its folder, its checkpoint, its graph and its input."""

import signal
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from adogp.compiled.caching import start_compiler, working_clock
from adogp.data.intake import Intake, Request
from adogp.data.opening import is_per_rank
from adogp.errors import AdogpError
from adogp.messages import log
from adogp.mpi.checkpoint import FREE_TO_CHANGE, Checkpoint, refuse_other_settings
from adogp.mpi.disturbance import Disturbance
from adogp.mpi.signals import stopping_on
from adogp.mpi.supply import Counter
from adogp.mpi.training import Attempt, Job
from adogp.mpi.world import World
from adogp.network.graphs import build_graph
from adogp.results.folder import RunFolder
from adogp.results.record import Record, read_record
from adogp.results.trained import TrainedModel, inherit
from adogp.settings import SYNCHRONOUS, Columns, Learning, Reading, Training, refuse_unknown


def run_job(
    data: Any,
    options: dict[str, Any],
    *,
    comm: Any,
    out: str | Path | None,
    test: Any,
    init: TrainedModel | str | Path | None,
    resume: bool,
    overwrite: bool,
    per_rank: bool,
) -> Record:
    began = time.monotonic()
    with stopping_on(*([signal.SIGUSR1] if out else [])), World(comm) as world, ExitStack() as stack:
        folder = None if out is None else RunFolder(world.lead(lambda: out))
        if resume and (folder is None or overwrite):
            raise AdogpError("--resume needs the run's folder as --out, and no --overwrite.")
        if folder is not None:
            stack.enter_context(folder)
            world.lead(lambda: folder.claim(may_exist=resume or overwrite))
        if resume and folder is not None and world.lead(lambda: _is_finished(folder)):
            return read_record(folder.path)
        resumed = world.lead(lambda: _last_checkpoint(folder)) if resume and folder else None
        if isinstance(init, str | Path):
            init = world.lead(partial(_saved_model, init))
        request, training = _request(data, inherit(init, options), resumed, per_rank)
        settings = request.settings
        if training.round_seconds and settings.algorithm != "d-ogp-allreduce":
            raise AdogpError("--round-seconds is for --algorithm d-ogp-allreduce.")
        disturbance = Disturbance(training, world.rank, world.size, settings.seed)
        start_compiler()
        graph = world.lead(lambda: build_graph(settings.topology, world.size, settings.seed, settings.algorithm))
        shares_work = settings.algorithm not in SYNCHRONOUS or training.round_seconds
        counter = Counter(world) if shares_work and world.size > 1 and not request.per_rank else None
        world.on_exit = counter.free if counter else None
        intake = Intake(request, world.size, world, init.schema if init else None, folder.path if folder else None)
        stack.enter_context(intake)
        if resumed is not None:
            intake.sequential, intake.scanned = resumed.state["sequential"], resumed.state["scanned"]
        deadline = began + training.time_limit if training.time_limit else None
        world.each(lambda: None)  # the clock starts once every rank has loaded its libraries
        started = working_clock()
        job = Job(world, intake, training, graph, counter, disturbance, folder, test, init, resumed, started, deadline)
        return intake.attempt(lambda: Attempt(job).run(), resumed.model.schema if resumed else None)


def _saved_model(path: str | Path) -> TrainedModel:
    return read_record(path).model


def _is_finished(folder: RunFolder) -> bool:
    if folder.finished:
        log.info(f"{folder.path} has already finished; there is nothing to resume.")
    return folder.finished


def _last_checkpoint(folder: RunFolder) -> Checkpoint | None:
    path = folder.checkpoint()
    if path is None:
        log.info(f"{folder.path} has no checkpoint: starting from the first row.")
    return None if path is None else Checkpoint.read(path)


def _request(
    data: Any, options: dict[str, Any], resumed: Checkpoint | None, per_rank: bool
) -> tuple[Request, Training]:
    """A resumed run keeps every setting that is not given again."""
    saved = resumed.about["settings"] if resumed else {}
    given = {name: value for name, value in saved.items() if name not in FREE_TO_CHANGE or name == "topology"} | options
    groups = Reading.take(given), Columns.take(given), Learning.take(given), Training.take(given)
    refuse_unknown(given)
    for group in groups:
        refuse_other_settings(saved, group.describe())
    return Request(data, *groups[:3], per_rank or is_per_rank(data)), groups[3]
