"""A batch's list of its scans, which every command reads, and from which its index is written."""

import csv
import io
import json
import re
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import get_args

from natsort import natsorted

from flawlight.errors import InputError
from flawlight.io.failures import expecting, reading
from flawlight.io.headers import decoded
from flawlight.io.locking import is_held, locked
from flawlight.io.outputs import OutputFolder, own_path, write_file
from flawlight.io.swapping import is_within
from flawlight.io.tables import path_cell
from flawlight.results.folder import SUMMARY, holds_result, read_file, read_summary
from flawlight.results.index import NAMES, IndexPage, Row, error_row, index_files, result_row
from flawlight.results.integrity import check_files
from flawlight.results.members import Member, State

LIST = "batch.jsonl"

_VERSION = 1
_LINK = "is a link out of the batch, which is not followed; copy the result itself there"
_HEADER = re.compile(rb"scan\W+verdict\W+defects\W+largest_diameter")
_OUTCOME = re.compile(rb'<td[^>]*><span class="outcome (\w+)">\S+ ([^<]*)')
_PATIENCE = 3  # seconds: another result's turn takes far less, and a running batch writes every row itself


@dataclass
class Batch:
    """The scans that belong in a folder of results, in the order in which they came."""

    folder: Path
    members: list[Member] = field(default_factory=list)

    @staticmethod
    def read(folder: Path) -> "Batch":
        """Return the batch in `folder`. A result that lies there unlisted joins it, so none is overlooked.

        Raises:
            InputError: If the list is damaged, or is from a newer Flawlight.
        """
        members = [one for one in _members(folder) if not one.reason.endswith(_LINK)]
        known = {one.folder for one in members}
        for one in (one for one in _results(folder) if one.name not in known):
            if not one.is_symlink():
                members.append(Member.of_result(one))
            elif not is_within(folder, one.name):
                members.append(Member(scan=one.name, state="failed", reason=f"{one.name}: {_LINK}"))
        return Batch(folder, members)

    def survey(self) -> "Batch":
        """Notice each scan whose files have changed, and return the batch."""
        self.members = [one.surveyed(self.folder) for one in self.members]
        return self

    def row(self, member: Member) -> Row:
        """Return the row of a `member` in the index. Its verdict is "error" unless it has a sound result."""
        try:
            member.check(self.folder)
            summary = read_summary(folder := own_path(self.folder, member.folder))
            check_files(folder, [SUMMARY])
            with expecting(folder / SUMMARY, "it"):
                return result_row(member.title, member.folder, summary)
        except InputError as error:
            return error_row(member.scan, error.for_command())

    def rows(self) -> list[Row]:
        """Return the row of each member."""
        return [self.row(one) for one in self.members]

    def index_problems(self) -> list[str]:
        """Return a sentence for each file of the index that gives other verdicts than the results do.

        A spreadsheet may have sorted the table and saved it again.
        """
        rows, (table, page, *_), wrong = self.rows(), NAMES, []
        own = sorted((path_cell(row["scan"]), row["verdict"] or "") for row in rows)
        if (self.folder / table).exists() and own != sorted(row[:2] for row in _index_rows(self.folder)):
            wrong.append(table)
        is_recent = (self.folder / LIST).exists() and (self.folder / page).exists()
        shown = [(one.encode(), one.capitalize().encode()) for row in rows if (one := row["verdict"])]
        if is_recent and shown != _OUTCOME.findall(read_file(self.folder, page)):
            wrong.append(page)
        return [
            f"{self.folder / name}: does not give the results' own verdicts; run flawlight report on the "
            "batch, which writes it again"
            for name in wrong
        ]

    def write(self, page: IndexPage) -> None:
        """Write the list, and then the index with its `page`. Hold the folder's lock first.

        The results and the list are safe by then, so an index that cannot be written gives only a warning.
        """
        known = ({key: value for key, value in asdict(one).items() if value} for one in self.members)
        lines = ({"format_version": _VERSION} | values for values in known)
        write_file(self.folder / LIST, "".join(f"{json.dumps(line)}\n" for line in lines).encode())
        try:
            with index_folder(self.folder).writing() as staging:
                for name, content in index_files(self.rows(), page, self.folder.resolve().name).items():
                    (staging / name).write_bytes(content)
        except InputError as error:
            warnings.warn(f"The batch's index is out of date. {error}", stacklevel=2)


class _IndexFolder(OutputFolder):
    def _listed(self) -> set[str]:
        """The index of a batch is Flawlight's own, even in a copy that lacks the hidden manifest."""
        return set(NAMES) if has_list(self.path) else super()._listed()


def index_folder(folder: Path) -> OutputFolder:
    """Return the output folder for the index of the batch in `folder`."""
    return _IndexFolder(folder, "index", NAMES, force=True)


def has_list(folder: Path) -> bool:
    """Return whether `inspect` has written a batch into `folder`. Release 0.3.0 wrote only the index."""
    with suppress(OSError), (folder / NAMES[0]).open("rb") as index:
        if _HEADER.search(index.read(100)):
            return True
    return (folder / LIST).is_file() or (folder / ".flawlight-index").is_file()


def is_batch(folder: Path) -> bool:
    """Return whether `folder` holds a batch, or results that have been gathered there by hand."""
    return has_list(folder) or (not holds_result(folder) and bool(_results(folder)))


def check_member(folder: Path) -> None:
    """Check that the result in `folder` is not one that its batch knows to be out of date.

    Raises:
        InputError: If its scan has changed or has failed since, or it is another scan's.
    """
    if has_list(batch := (folder := folder.resolve()).parent):
        for member in (
            one.surveyed(batch) for one in _members(batch, folder.name) if one.folder == folder.name
        ):
            try:
                member.check(batch)
            except InputError as error:
                raise InputError(f"{folder}: is out of date in its batch. {error}") from error


def is_replaced(folder: Path) -> bool:
    """Return whether a watch has seen another scan come under the name of this result's."""
    batch = (folder := folder.resolve()).parent
    members = _members(batch, folder.name) if has_list(batch) else ()
    return any((one.folder, one.state) == (folder.name, "replaced") for one in members)


def is_listed(folder: Path) -> bool:
    """Return whether the result in `folder` lies in a batch that has an index."""
    return has_list(folder.resolve().parent)


def follow(folder: Path, page: IndexPage, is_new: bool = False) -> None:
    """Bring the batch of the result in `folder` up to date, if it is in one. A failure is only a warning.

    `page` draws the index. `is_new` says that the result has just been inspected, and so is its scan's from
    now on.
    """
    if not has_list(home := (folder := folder.resolve()).parent):
        return
    is_in_a_run = is_held(home)  # which has looked at the scans already, and lists its own results
    if is_new and is_in_a_run:
        return
    try:
        with locked(home, _PATIENCE):
            batch = Batch.read(home)
            if is_new:
                _adopt(batch, Member.of_result(folder))
            (batch if is_in_a_run else batch.survey()).write(page)
    except InputError as error:
        warnings.warn(f"The batch's index is out of date for {folder.name}. {error}", stacklevel=2)


def _adopt(batch: Batch, new: Member) -> None:
    """Put a member in place of the one with its folder, and of one for the same scan that has no result."""

    def is_replaced(one: Member) -> bool:
        is_same = one.paths[:1] == new.paths[:1] if one.paths else one.scan == new.scan
        return one.folder == new.folder or (is_same and not holds_result(batch.folder / one.folder))

    place = next((at for at, one in enumerate(batch.members) if is_replaced(one)), len(batch.members))
    batch.members = [one for one in batch.members if not is_replaced(one)]
    batch.members.insert(place, new)


def _results(folder: Path) -> list[Path]:
    """Return the results in a folder, and the links to results."""
    with reading(folder, "the folder"):
        return natsorted(one for one in folder.glob("*/") if holds_result(one))


def _members(folder: Path, wanted: str | None = None) -> list[Member]:
    """Return the members that are listed. With no list, only a `wanted` one's scan is looked at."""
    if not (folder / LIST).exists():
        return _indexed(folder, wanted)
    with expecting(folder / LIST, "the batch's list"):
        lines = [json.loads(line) for line in read_file(folder, LIST).splitlines() if line.strip()]
        if max((line.pop("format_version") for line in lines), default=0) > _VERSION:
            raise InputError(f"{folder / LIST}: was written by a newer Flawlight; upgrade Flawlight")
        members = [Member(**line | {"paths": tuple(line.get("paths", ()))}) for line in lines]
        for member in members:
            texts = (*member.paths, *(one for one in vars(member).values() if one is not member.paths))
            if member.state not in get_args(State) or not all(isinstance(one, str) for one in texts):
                raise ValueError(f"the line for {member.scan}")
            own_path(folder, member.folder)
    return members


def _indexed(folder: Path, wanted: str | None) -> list[Member]:
    """Return the members of a batch of release 0.3.0, which had only its index for a list."""
    if not (has_list(folder) and (folder / NAMES[0]).exists()):
        return []
    members = []
    for scan, verdict, reason, name in _index_rows(folder):
        if verdict == "error":
            stale = re.search(r"The folder (.+) holds an earlier run's result\.$", reason)
            members.append(Member(scan=scan, state="failed", reason=reason, folder=stale[1] if stale else ""))
        elif (name := name.removeprefix("./")) and wanted in (None, name):
            members.append(Member.of_result(own_path(folder, name)).but(scan=scan))
    return members


def _index_rows(folder: Path) -> list[tuple[str, ...]]:
    """Read the index as a spreadsheet may have saved it. That of release 0.2.0 names no folders."""
    with expecting(folder / NAMES[0], "the batch's index"):
        text = decoded(read_file(folder, NAMES[0]))
        mark = max(",;\t", key=text.partition("\n")[0].count)
        rows = csv.DictReader(io.StringIO(text, newline=""), delimiter=mark, restval="")
        return [
            (row["scan"], row["verdict"], row.get("reason", ""), row.get("folder", ""))
            for row in rows
            if any(row.values())
        ]
