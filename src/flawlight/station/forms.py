"""Set up or change a job from the page's form, once all that it names has been seen to be usable."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from flawlight.errors import InputError, readable
from flawlight.io import open_volume
from flawlight.io.confinement import allowed
from flawlight.io.locking import locked, writing
from flawlight.io.scans.listing import DRAWINGS, scans_in
from flawlight.io.units import parse_voxel_size
from flawlight.report.inspection import Inspection
from flawlight.results.batch import Batch, has_list
from flawlight.results.naming import NamePattern
from flawlight.review.changes import typed_rules
from flawlight.settings import checked
from flawlight.station.job import INBOX, MODEL, RESULTS, SETTINGS, Job, Settings
from flawlight.station.uploads import Uploads, checked_name
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.verdicts.rules import Rules
from flawlight.volumes.verdicts.zones import check_needs

_OFFERED = 500  # of each kind of thing that the form lists
_DEEPEST = 3  # folders within folders that it looks into


class Form(BaseModel):
    """A job as the form gives it. Paths are of the station's own disk, and uploads are given by their ids."""

    model_config = ConfigDict(extra="forbid")

    name: str
    is_new: bool = True
    rules: dict[str, Any]
    references: list[str] = []
    references_upload: str = ""
    drawing: str = ""
    drawing_upload: str = ""
    inbox: str = ""
    voxel_size: str = ""
    pattern: str = ""
    settle: float = 5


def choices(roots: list[Path]) -> dict[str, list[str]]:
    """Return the `scans`, the `drawings` and the `folders` within some `roots`, outside any job's folder."""
    found: dict[str, list[Path]] = {"scans": [], "drawings": [], "folders": []}
    for root in roots:
        scans = scans_in(root, lambda folder: (folder / SETTINGS).exists())
        found["scans"] += scans
        for above, folders, names in os.walk(root):
            here = Path(above)
            inner = (here / name for name in sorted(folders) if name[0] != ".")
            kept = [
                one
                for one in inner
                if one not in scans and not (one / SETTINGS).exists() and not one.is_symlink()
            ]
            folders[:] = [one.name for one in kept if len(one.relative_to(root).parts) <= _DEEPEST]
            found["drawings"] += [here / name for name in sorted(names) if name.lower().endswith(DRAWINGS)]
            found["folders"] += [here] * (here != roots[0])
    return {kind: [readable(str(one)) for one in paths[:_OFFERED]] for kind, paths in found.items()}


def save_job(station: Path, form: Form, uploads: Uploads, others: list[Job]) -> None:
    """Write a `form`'s job into a `station`'s folder. One that has a model keeps its scans and drawing.

    Raises:
        InputError: If anything in it cannot be used, or one of the `others` has its inbox. Nothing is then
            changed, and the `uploads` can be used again.
    """
    folder = station / checked_name(form.name.strip())
    if form.is_new and any(one.name.casefold() == folder.name.casefold() for one in station.iterdir()):
        raise InputError(f"The name “{folder.name}” is taken; choose another.")
    old = Settings() if form.is_new else Job.read(folder).settings
    rules, inbox = _rules(form, folder), allowed(folder / (form.inbox or INBOX))
    if form.inbox and not inbox.is_dir():
        raise InputError(f"{form.inbox}: is not a folder")
    for other in (one for one in others if one.folder != folder):
        ends = inbox.resolve(), (other.folder / other.settings.inbox).resolve()
        if ends[0].is_relative_to(ends[1]) or ends[1].is_relative_to(ends[0]):
            raise InputError(
                f"The job “{other.folder.name}” watches that folder already; give each job its own."
            )
    typed = {name: getattr(form, name).strip() for name in ("voxel_size", "pattern")}
    if typed["voxel_size"]:
        parse_voxel_size(typed["voxel_size"])
    if typed["pattern"]:
        NamePattern(typed["pattern"])
    settings = checked(
        Settings, **old.model_dump() | typed | {"inbox": form.inbox or INBOX, "settle": form.settle}
    )
    if not (folder / MODEL).exists():
        settings = _with_inputs(settings, form, folder, uploads, rules)
    with writing(folder), locked(folder / RESULTS, 30):
        inbox.mkdir(exist_ok=True)
        if not has_list(folder / RESULTS):
            Batch(folder / RESULTS).write(Inspection.index_page)
    Job(folder, settings).write(rules.as_given())


def _rules(form: Form, folder: Path) -> Rules:
    rules = typed_rules(form.rules)
    for name, zone in rules.places.items():
        if (file := zone.mask or zone.mesh) and not allowed(folder / file).exists():
            raise InputError(
                f"The zone “{name}” needs the file {file}; give its whole path in the rules file."
            )
    return rules


def _with_inputs(settings: Settings, form: Form, folder: Path, uploads: Uploads, rules: Rules) -> Settings:
    """Return the settings with any new references and drawing, which are opened first and then moved in."""
    sent = {
        kind: uploads.path(upload)
        for kind in ("references", "drawing")
        if (upload := getattr(form, f"{kind}_upload"))
    }
    references = [
        *map(Path, form.references),
        *(scans_in(sent["references"]) if "references" in sent else ()),
    ]
    if "references" in sent and len(references) == len(form.references):
        raise InputError("None of the files that were sent as references is a scan.")
    drawing = (
        next(sent["drawing"].glob("*"), None) if "drawing" in sent else form.drawing and Path(form.drawing)
    )
    references = references or [Path(one) for one in settings.references]
    drawing = drawing or (settings.drawing and Path(settings.drawing))
    try:
        nominal = Nominal.read(folder / drawing) if drawing else None
        for scan in references:
            if not open_volume(folder / scan, settings.voxel_size or None).spacing:
                raise InputError(f"{scan}: does not say its voxel size; give that in the form, as in 50 um")
        if nominal or len(references) < 2:  # or else their mean shape may serve
            check_needs(rules, nominal)
    except InputError as error:
        message = str(error).replace("; give --cad", "; choose one")
        for path in sent.values():
            message = message.replace(f"{path}{os.sep}", "")
        raise InputError(message) from error
    moved = {path: uploads.move(path.name, folder / kind).relative_to(folder) for kind, path in sent.items()}

    def kept(path: Path) -> str:
        for source, place in moved.items():
            with suppress(ValueError):
                return (place / path.relative_to(source)).as_posix()
        return str(path)

    return settings.model_copy(
        update={"references": tuple(map(kept, references)), "drawing": drawing and kept(drawing)}
    )
