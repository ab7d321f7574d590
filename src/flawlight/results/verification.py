"""Check all of a saved result that can be checked, and say what that proves."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.clutter import is_clutter
from flawlight.io.failures import reading
from flawlight.io.meshes.mending import as_solid
from flawlight.io.meshes.mesh import Mesh
from flawlight.io.modelfile import model_checksum, read_model
from flawlight.io.outputs import files_in
from flawlight.results import history
from flawlight.results.batch import check_member, is_replaced
from flawlight.results.folder import MANIFEST, RECORD, REVISIONS, read_file, read_summary, steadily
from flawlight.results.integrity import SEALED_SINCE, altered, check_agreement, check_verdict, seal_of
from flawlight.results.issued import issued_at, signed_pdfs
from flawlight.results.result import Result
from flawlight.results.seal import SEAL, Seal
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.verdicts.decisions import Decision, has_changed
from flawlight.wording import count

_SAME_SURFACE = 5e-5  # of a drawing's size, which allows for the hair by which touching bodies are grown
_NO_CERTIFICATE = (
    "Who made the decisions, since no digital signature was checked. The names are as they were typed. The "
    "checksums show damage and edits, but whoever can write to the folder could make them all anew."
)
_NOT_ISSUED = (
    "is not a PDF that this result issued; it is another result's, it has been changed or saved again, "
    "another copy of the folder issued it, or it was written while the folder was read-only"
)
_NO_REGISTER = "Release 0.3.0 kept no list of its PDFs, so of those only the folder's signed ones are known"


@dataclass
class Verification:
    """What `verify` found, as sentences. The result is unaltered if there are no `problems`."""

    checked: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)
    """What could not be checked, and why."""
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def step(self) -> Iterator[None]:
        """Note a refusal in the block as a problem, and go on after the block."""
        try:
            yield
        except InputError as error:
            self.problems.append(error.for_command())


def verify(
    folder: str | os.PathLike[str],
    pdf: Path | None = None,
    *,
    trust: Path | None = None,
    scan: Path | None = None,
    model: Path | None = None,
    cad: Path | None = None,
) -> Verification:
    """Compute a result's checksums, its chain of decisions and its verdict again.

    Args:
        folder: The result's.
        pdf: A PDF that should belong to it. The signed ones in the folder are checked in any case.
        trust: The certificate of the signer or of its issuer, in PEM or DER form. With this, there must be a
            PDF with a digital signature that it vouches for.
        scan: Where the scan is. By default it is checked if it is still where it was.
        model: The model file that it should have been inspected with.
        cad: Likewise the drawing.
    """
    found, folder = Verification(), Path(folder)
    with found.step():
        verify_files(found, folder)
        if found.problems or (read_summary(folder).get("data") == "meltpool" and not pdf):
            return found
        result = Result.load(folder)
        _record(found, folder, result)
        with found.step():
            check_member(folder)
        with found.step():
            _scan(found, result, scan)
        _inputs(found, result, model, cad)
        verify_pdfs(found, folder, result.record, history.source_of(result).fingerprint, pdf, trust)
    return found


def verify_pdfs(
    found: Verification,
    folder: Path,
    record: Sequence[Decision],
    fingerprint: Callable[[int], str],
    pdf: Path | None,
    trust: Path | None,
) -> None:
    """Check the signed PDFs in a result's folder, and any other that should belong to it.

    Args:
        found: Gets what is found.
        folder: The result's.
        record: Its decisions.
        fingerprint: Gives that of a revision.
        pdf: The other PDF.
        trust: A certificate that must vouch for a digital signature.

    Raises:
        InputError: If that vouches for none.
    """
    pdfs = [folder / name for name in signed_pdfs(folder)] + ([pdf] if pdf else [])
    are_signed = {one: _pdf(found, folder, record, fingerprint, one, trust) for one in dict.fromkeys(pdfs)}
    if not any(are_signed.values()):
        found.unproved.append(_NO_CERTIFICATE)
    if trust and not (are_signed[pdf] if pdf else any(are_signed.values())):
        raise InputError(f"{pdf or folder}: has no digital signature that {trust} vouches for")


def verify_files(found: Verification, folder: Path) -> None:
    """Check the files in a result's `folder` against its seal, and note what is `found`."""

    def unchanged() -> Seal | None:
        seal = seal_of(folder)
        found.problems = (
            altered(folder, seal, sorted({*seal.sums, *_own_files(folder, seal)})) if seal else []
        )
        if found.problems:
            raise InputError(found.problems.pop())
        return seal

    if seal := steadily(folder, unchanged):
        found.checked.append(f"All {len(seal.sums)} files have the checksums that {SEAL} gives them.")
        if seal.since > 1:
            found.unproved.append(
                f"What the files held before revision {seal.since}. An earlier Flawlight wrote them, and "
                "kept no checksums of them."
            )
        return
    listed = (
        read_file(folder, MANIFEST).decode(errors="replace").splitlines()
        if (folder / MANIFEST).exists()
        else []
    )
    found.problems += [f"{folder / name}: is missing" for name in listed if not (folder / name).exists()]
    found.unproved.append(
        f"That the files are unchanged. Flawlight {read_summary(folder).get('flawlight_version')} kept no "
        "checksums of them, so only their agreement is checked. A change to the volumes, a report, an "
        "earlier revision, a figure, or what the summary does not repeat of the record's last line would "
        "not show."
    )


def _own_files(folder: Path, seal: Seal) -> set[str]:
    """Return the files that would be read as the result's own, whoever put them there."""
    inner = (one for one in folder.glob("*/") if one.name == REVISIONS or one.name.endswith(".ome.zarr"))
    files = {Path(one.name, file) for one in inner for file in files_in(one) if not is_clutter(file)}
    pdfs = (name for name, revision in signed_pdfs(folder).items() if revision >= seal.since)
    return {RECORD, *pdfs, *(file.as_posix() for file in files)}


def _record(found: Verification, folder: Path, result: Result) -> None:
    check_agreement(folder, result)
    if result.record:
        chain = count(len(result.record), "line")
        found.checked.append(f"The record's chain of {chain} leads back to the detector's output.")
    check_verdict(folder, result.verdict)
    if result.placed:
        found.checked.append(
            f"The verdict at revision {result.revision} was made again, and is {result.verdict}."
        )
    elif result.verdict:
        found.unproved.append(f"The verdict {result.verdict}, since the result is too old to hold its rules.")
    found.checked += [f"The record says: {one.describe_signature()}" for one in result.signatures]
    found.checked.append(f"The result's fingerprint is {result.fingerprint}.")


def _scan(found: Verification, result: Result, scan: Path | None) -> None:
    if not result.scan.checksum and not scan:
        found.unproved.append("The scan, since the result is too old to hold its checksum.")
        return
    if not scan and result.folder and is_replaced(result.folder):
        found.unproved.append("The scan, since a later one has taken its name. Give it with --scan.")
        return
    with suppress(InputError):
        scan = scan or Path(result.open_scan().name).resolve()
    if scan:
        result.with_scan(scan)
        found.checked.append(f"The voxels of {scan} have the checksum of the scan that was inspected.")
    else:
        found.unproved.append("The scan, which cannot be opened where it was. Give it with --scan.")


def _stated(result: Result) -> dict[str, str | None]:
    summary = result.summary
    return {"model": summary["model"].get("sha256"), "cad": (summary["nominal"] or {}).get("sha256")}


def was_used(result: Result, option: str, path: Path) -> bool:
    """Return whether the file at `path` holds a `result`'s model or its drawing, as the `option` says.

    Release 0.3.0 cut the same file into other triangles, so its drawings are compared as surfaces.
    """
    if option == "model":
        return model_checksum(*read_model(path, "volume")) == _stated(result)[option]
    given = Nominal.read(path)
    if given.checksum == _stated(result)[option]:
        return True
    if not result.design or result.summary["format_version"] >= SEALED_SINCE:
        return False
    kept = result.design.nominal
    new, old = (one.mesh.vertices * (one.unit or 1) for one in (given, kept))
    meshes = Mesh.of(new, given.mesh.faces), as_solid(Mesh.of(old, kept.mesh.faces), path)
    for mesh, other in (meshes, meshes[::-1]):
        places = np.r_[mesh.vertices, mesh.vertices[mesh.faces].mean(axis=1)]
        if np.abs(other.nearest(places)[0] - places).max() > _SAME_SURFACE * mesh.size:
            return False
    return True


def _inputs(found: Verification, result: Result, model: Path | None, cad: Path | None) -> None:
    stated = _stated(result)
    files = result.summary.get("files_sha256", {})
    for option, noun, path in (("model", "model", model), ("cad", "drawing", cad)):
        with found.step():
            if path:
                if not was_used(result, option, path):
                    raise InputError(f"{path}: is not the {noun} that was used (its checksum differs)")
                found.checked.append(
                    f"{path} holds the {noun} that was used, whose checksum is {stated[option]}."
                )
            elif stated[option] and (
                noun == "model" or noun in files or result.summary["nominal"]["source"] == noun
            ):
                found.unproved.append(f"The {noun}'s file. Give it with --{option}.")
    if result.design and (own := result.design.nominal.checksum) == stated["cad"]:
        found.checked.append(f"The mesh of the nominal shape that the result keeps has the checksum {own}.")


def _pdf(
    found: Verification,
    folder: Path,
    record: Sequence[Decision],
    fingerprint: Callable[[int], str],
    path: Path,
    trust: Path | None,
) -> bool:
    """Check that a PDF belongs to the result and still holds, and return whether it is digitally signed."""
    from flawlight.io.certificates import read_pdf

    with found.step():
        if not path.is_file():
            raise InputError(f"{path}: no such PDF")
        with reading(path, "the PDF"):
            content = path.read_bytes()
        latest, (keywords, signatures) = len(record) + 1, read_pdf(content, path, trust)
        stated = [word.split(":") for word in keywords if word.startswith("flawlight:1:")]
        if not (revision := issued_at(folder, content)):
            raise InputError(f"{path}: {_NOT_ISSUED}" + ("" if stated else f". {_NO_REGISTER}"))
        if revision > latest or stated not in (
            [],
            [["flawlight", "1", fingerprint(revision)]],
        ):
            raise InputError(
                f"{path}: has another fingerprint than revision {revision} now has, so the result "
                "has been changed"
            )
        if has_changed(record, revision):
            raise InputError(
                f"{path}: no longer holds. It shows revision {revision}, and the result has changed since "
                f"and is at revision {latest}"
            )
        checksum = hashlib.sha256(content).hexdigest()
        found.checked.append(
            f"{path} is what this result issued at revision {revision}, with the SHA-256 {checksum}."
        )
        for one in signatures:
            if not one.is_intact:
                raise InputError(f"{path}: has been changed since {one.holder} signed it digitally")
            found.checked.append(
                f"{path} has an intact digital signature by {one.holder}, which covers the result's "
                f"fingerprint. The certificate's SHA-256 is {one.certificate}."
            )
            if one.is_trusted:
                found.checked.append(f"{trust} vouches for that certificate.")
                found.unproved.append("The time of signing, and that the certificate has not been revoked.")
            else:
                found.unproved.append(
                    f"That the certificate really is that of {one.holder}. Compare its SHA-256 with theirs, "
                    "or give it or its issuer's with --trust."
                )
        return any(one.is_trusted or not trust for one in signatures)
    return False
