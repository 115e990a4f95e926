"""Runs side by side: as text, as CSV, as figures and as one page."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from adogp.data.outputs import replacing
from adogp.errors import AdogpError
from adogp.report import table
from adogp.report.curves import Entry
from adogp.report.groups import group_entries

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison:
    """`rows` has a dict of figures for each run. The default target is a loss that every run reached."""

    def __init__(self, entries: list[Entry], target_loss: float | None = None) -> None:
        self.groups = group_entries(entries)
        worst = max(entry.summary["progressive_loss"] for entry in entries)
        self.target = 1.001 * worst if target_loss is None else target_loss
        self.rows = [table.row_of(entry, group.name, self.target) for group in self.groups for entry in group.entries]

    def verdict(self) -> str:
        reached = []
        for group in self.groups:
            times = [row["time_to_target"] for row in self.rows if row["group"] == group.name]
            reached += [] if None in times else [(float(np.mean(times)), group.name)]
        reached.sort()
        sentence = f"The target is a progressive loss of {self.target:.4g}."
        if len(reached) > 1 and reached[0][0] > 0 and len({"simulated_time" in row for row in self.rows}) == 1:
            (first, winner), (second, next_best) = reached[:2]
            sentence += f" First to reach it: {winner}, {second / first:.2f} times as fast as {next_best}."
        return sentence

    def warnings(self) -> list[str]:
        return [
            f"{row['run']} stopped early, at {row['stopped_by']}, after {row['examples']:,} rows."
            for row in self.rows
            if not row["finished"]
        ]

    def __str__(self) -> str:
        return "\n".join(
            [table.as_text(table.grouped(self.groups, self.rows, table.HEADLINE)), "", self.verdict(), *self.warnings()]
        )

    def figure(self, name: str) -> "Figure":
        from adogp.report.figures import FIGURES, draw

        if name not in FIGURES:
            raise AdogpError(f"no figure is named {name!r}; there are {', '.join(FIGURES)}.")
        if (figure := draw(name, self.groups, self.target)) is None:
            raise AdogpError(f"these runs have nothing to show in the figure {name}.")
        return figure

    def write_csv(self, out: str | Path) -> None:
        with replacing(out) as path:
            table.write_csv(self.rows, path)

    def write(self, out: str | Path) -> list[Path]:
        """Write the page NAME.html, and beside it NAME-runs.csv and the folder NAME-figures. Returns those paths."""
        import jinja2

        from adogp.report.figures import FIGURES, draw

        out = Path(out)
        if out.suffix.lower() not in (".html", ".htm"):
            raise AdogpError(f"the report is a page, so its name must end in .html; found {out}.")
        sheet, folder, pictures = (out.with_name(f"{out.stem}-runs.csv"), out.with_name(f"{out.stem}-figures"), [])
        self.write_csv(sheet)
        for name, kind in FIGURES.items():
            if (figure := draw(name, self.groups, self.target)) is not None:
                for ending in ("png", "pdf"):
                    with replacing(folder / f"{name}.{ending}") as path:
                        figure.savefig(path, dpi=160)
                    figure.set_layout_engine("none")  # laid out once is enough
                pictures.append((kind, base64.b64encode((folder / f"{name}.png").read_bytes()).decode()))
        template = jinja2.Template(files("adogp.report").joinpath("page.html").read_text("utf-8"), autoescape=True)
        page = template.render(
            verdict=self.verdict(),
            warnings=self.warnings(),
            headline=table.grouped(self.groups, self.rows, table.HEADLINE),
            detail=table.grouped(self.groups, self.rows, table.DETAIL),
            figures=pictures,
            rows=self.rows,
        )
        with replacing(out) as path:
            path.write_text(page, "utf-8")
        return [out, sheet, folder]
