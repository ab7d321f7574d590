"""What the station's page says of a job."""

import shlex
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

from flawlight.errors import InputError, readable
from flawlight.report.control import flag_sentences
from flawlight.results.batch import LIST, Batch
from flawlight.results.control import runs_of
from flawlight.results.index import NAMES
from flawlight.station.job import MODEL, RESULTS, RULES, Job
from flawlight.station.workers import Worker
from flawlight.volumes.verdicts.rules import read_rules

_LISTED = 50  # parts of one job: its batch's page has them all
_RECENT = 20  # parts after which a flag is no longer news
_ORDER = ("review", "error", "waiting", "reject", "accept", None)


def overview(job: Job, worker: Worker | None) -> dict[str, Any]:
    """Return a `job`'s settings, what its `worker` is doing, and its parts."""
    own, results = job.settings, job.folder / RESULTS
    commands = [job.fit_command] * bool(own.references) + [job.watch_command]
    shown = {
        "name": job.folder.name,
        **own.model_dump(),
        "inbox_path": str(job.folder / own.inbox),
        "has_model": (job.folder / MODEL).exists(),
        "commands": [
            f"cd {shlex.quote(str(job.folder))}",
            *(shlex.join(["flawlight", *one]) for one in commands),
        ],
        **{name: getattr(worker, name, "") for name in ("stage", "share", "problem")},
        "state": worker.state if worker else "paused",
        "rules": {},
    }
    try:
        stamp = tuple(
            file.stat().st_mtime_ns for name in (LIST, NAMES[0]) if (file := results / name).exists()
        )
        return shown | _parts(results, stamp) | {"rules": read_rules(job.folder / RULES, Path()).as_given()}
    except InputError as error:
        return shown | {"problem": readable(str(error))}


@lru_cache(64)
def _parts(results: Path, _stamp: tuple[int, ...]) -> dict[str, Any]:
    """Return the parts that need someone first, and among like ones the newest."""
    batch = Batch.read(results)
    rows = batch.rows()
    parts = [
        {
            "scan": readable(member.title).removeprefix("inbox/"),
            "folder": row["folder"] and readable(row["folder"]),
            "serial": row["serial"],
            "time": row["inspected_at"],
            "verdict": "waiting" if member.state in ("waiting", "changed") else row["verdict"],
            "reason": "" if member.state in ("waiting", "changed") else row["reason"].replace("inbox/", ""),
            "signed": [one["name"] for one in (row["summary"] or {}).get("signatures", ())],
        }
        for member, row in zip(batch.members, rows, strict=True)
    ]
    parts.reverse()
    counts = Counter(part["verdict"] for part in parts)
    return {
        "parts": sorted(parts, key=lambda part: _ORDER.index(part["verdict"]))[:_LISTED],
        "counts": [(name, counts[name]) for name in _ORDER if counts[name]],
        "flags": flag_sentences(runs_of(rows), _RECENT),
    }
