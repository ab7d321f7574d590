"""A result's folder once it has been opened, and what each revision of it comes to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from flawlight.errors import InputError
from flawlight.results.evidence import Evidence, unpack_evidence
from flawlight.results.folder import EVIDENCE, RULES, in_revision, read_pack, read_summary
from flawlight.results.integrity import check_files
from flawlight.results.older import read_older
from flawlight.results.record import Record
from flawlight.results.rules import unpack_rules
from flawlight.volumes.verdicts.added import Added
from flawlight.volumes.verdicts.basis import WHOLE_SINCE
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.decisions import Decision, check_entries, in_force
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.zones import PlacedRules


@dataclass(frozen=True)
class Source:
    """The folder that an inspection was loaded from."""

    folder: Path
    evidence: Evidence
    stamp: tuple[int, ...]
    """Tells whether another inspection has since been put in the folder."""
    _added: dict[tuple, Added] = field(default_factory=dict, repr=False)

    @staticmethod
    def open(folder: Path) -> "Source":
        """Read the detector's output.

        Raises:
            InputError: If the folder holds no inspection of a scan, or one that is damaged or changed.
        """
        check_files(folder)
        summary, stamp = read_summary(folder), _stamp(folder)
        if summary.get("data") == "meltpool":
            raise InputError(
                f"{folder}: is a result on melt-pool data, whose indications are not defects that can be "
                "judged or reviewed; open its report.html"
            )
        if summary["format_version"] < WHOLE_SINCE:
            return Source(folder, read_older(folder, "revision" in summary), stamp)
        return Source(folder, unpack_evidence(read_pack(folder, EVIDENCE)), stamp)

    def check_current(self) -> None:
        """Refuse to go on if the folder has been inspected into again."""
        if _stamp(self.folder) != self.stamp:
            raise InputError(f"{self.folder}: has been replaced or moved since it was opened; open it again")

    def after(self, record: Sequence[Decision]) -> tuple[Reviewed, Coverage]:
        """Return the defects and the gaps as a record leaves them.

        Raises:
            InputError: If an entry names a defect, a gap or a place that the result does not have.
        """
        found, coverage = self.evidence.found, self.evidence.coverage
        check_entries(record, len(found.table), len(coverage.gaps))
        added = [self._laid(entry) for entry in record if entry.action == "add"]
        cleared = frozenset(n for entry in in_force(record) if entry.action == "clear" for n in entry.gaps)
        return found.after(record, added) if record else found, replace(coverage, cleared=cleared)

    def _laid(self, entry: Decision) -> Added:
        if (key := (entry.place, entry.size)) not in self._added:
            kept = self.evidence
            self._added[key] = Added.of(entry, kept.scan, kept.basis.load_axis, kept.design)
        return self._added[key]

    def rules_of(self, record: Sequence[Decision]) -> PlacedRules | None:
        """Read the rules that are in force after a record."""
        revision, given = self._last_rules(record)
        if not given:
            return None
        pack = read_pack(self.folder, in_revision(revision, RULES))
        return unpack_rules(pack, given, self.evidence.checksum, self.evidence.scan.volume)

    def fingerprint(self, revision: int) -> str:
        """Return one checksum of all that the verdict at a `revision` rests on.

        That is the record up to there, whose chain begins at the evidence, and the rules then in force.
        """
        record = Record.read(self.folder, self.evidence)
        since, given = self._last_rules(record.entries[: revision - 1])
        rules = read_pack(self.folder, in_revision(since, RULES)).checksum if given else ""
        return hashlib.sha256((record.checksums[revision - 1] + rules).encode()).hexdigest()

    def _last_rules(self, record: Sequence[Decision]) -> tuple[int, dict | None]:
        return [(1, self.evidence.rules), *((one.revision, one.rules) for one in record if one.rules)][-1]


def _stamp(folder: Path) -> tuple[int, ...]:
    """Return the size and time of a file that every inspection writes once."""
    file = folder / "block_probability.npy"
    return (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else ()
