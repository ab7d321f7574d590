"""Check a saved lot of photographs, as `flawlight verify` checks a scan's result."""

import json
from pathlib import Path

from flawlight.errors import InputError
from flawlight.lots.lot import Lot
from flawlight.results.folder import SUMMARY, read_file
from flawlight.results.verification import Verification, verify_files, verify_pdfs


def verify_lot(folder: Path, pdf: Path | None = None, trust: Path | None = None) -> Verification:
    """Compute a lot's checksums, its chain of decisions and its verdicts again.

    Args:
        folder: The lot's.
        pdf: A PDF that should belong to it. The signed ones in the folder are checked in any case.
        trust: The certificate of the signer or of its issuer.
    """
    found = Verification()
    with found.step():
        lot = Lot.load(folder)
        verify_files(found, folder)
        stored = json.loads(read_file(folder, SUMMARY))
        if any(stored[key] != lot.summary[key] for key in ("revision", "verdict", "verdicts")):
            raise InputError(f"{folder / SUMMARY}: gives other verdicts than the evidence and the record do")
        found.checked += [
            f"The verdict at revision {lot.revision} was made again, and is {lot.verdict}.",
            *(f"The record says: {one.describe_signature()}" for one in lot.signatures),
            f"The result's fingerprint is {lot.fingerprint}.",
        ]
        found.unproved.append("The images' own files and the model, which the result does not hold.")
        verify_pdfs(found, folder, lot.record, lot.fingerprint_at, pdf, trust)
    return found
