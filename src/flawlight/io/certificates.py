"""A PDF's digital signature, made and checked by pyHanko. Neither step uses the network."""

import io
import logging
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from flawlight.errors import InputError
from flawlight.io.failures import reading

with warnings.catch_warnings(action="ignore"):  # pyHanko imports what its cryptography has deprecated
    from pyhanko.keys import load_certs_from_pemder_data
    from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
    from pyhanko.pdf_utils.reader import PdfFileReader
    from pyhanko.sign import fields, signers, validation
    from pyhanko.sign.validation.settings import KeyUsageConstraints
    from pyhanko_certvalidator import ValidationContext

Value = TypeVar("Value")

for _name in ("pyhanko", "pyhanko_certvalidator"):  # they log a traceback for each untrusted certificate
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Certificate:
    """A user's certificate with its private key.

    Args:
        file: A PKCS #12 file, which usually ends in .p12 or .pfx: its path, or its bytes.
        password: The file's password, if it has one.

    Raises:
        InputError: If the file cannot be opened with that password, or the certificate is not valid today.
    """

    def __init__(self, file: str | os.PathLike[str] | bytes, password: str = "") -> None:
        name = "the certificate" if isinstance(file, bytes) else file
        content = file if isinstance(file, bytes) else _read(Path(file))
        try:
            self._signer = signers.SimpleSigner.load_pkcs12_data(content, (), password.encode() or None)
        except (ValueError, AttributeError) as error:  # the second, if it lacks the key or the certificate
            raise InputError(
                f"{name}: the password is wrong, or it is no .p12 or .pfx file with a certificate and its key"
            ) from error
        own = self._signer.signing_cert
        start, end = own.not_valid_before, own.not_valid_after
        if not start <= datetime.now(UTC) <= end:
            raise InputError(f"{name}: is valid only from {start:%Y-%m-%d} to {end:%Y-%m-%d}")
        self.holder = _holder(own)

    def sign(self, pdf: bytes) -> bytes:
        """Return a `pdf` with a PAdES signature over all of it."""
        about = signers.PdfSignatureMetadata("Flawlight", subfilter=fields.SigSeedSubFilter.PADES)
        writer = IncrementalPdfFileWriter(io.BytesIO(pdf))
        return _in_a_thread(lambda: signers.sign_pdf(writer, about, self._signer).getvalue())


@dataclass(frozen=True)
class DigitalSignature:
    """What a PDF's digital signature shows."""

    holder: str
    certificate: str
    """The SHA-256 of the certificate."""
    is_intact: bool
    """Whether it is right, and covers the whole file."""
    is_trusted: bool


def read_pdf(pdf: bytes, name: object, trust: Path | None) -> tuple[list[str], list[DigitalSignature]]:
    """Return the keywords and the digital signatures of a PDF.

    Args:
        pdf: The file's bytes.
        name: Its name, for a message.
        trust: A PEM or DER file of the certificates to trust, or of those who issued them.

    Raises:
        InputError: If either file cannot be read.
    """
    try:
        roots = list(load_certs_from_pemder_data(_read(trust))) if trust else []
    except (ValueError, TypeError) as error:
        raise InputError(f"{trust}: cannot be read as a certificate in PEM or DER form") from error

    def checked(signature: Any) -> DigitalSignature:
        context = ValidationContext(trust_roots=roots, moment=signature.self_reported_timestamp)
        status = validation.validate_pdf_signature(
            signature, context, key_usage_settings=KeyUsageConstraints(), skip_diff=True
        )
        is_whole = status.coverage == validation.SignatureCoverageLevel.ENTIRE_FILE
        own = status.signing_cert
        return DigitalSignature(
            _holder(own), own.sha256.hex(), status.intact and status.valid and is_whole, status.trusted
        )

    try:
        reader = PdfFileReader(io.BytesIO(pdf))
        signatures = _in_a_thread(lambda: [checked(one) for one in reader.embedded_regular_signatures])
        info: Any = reader.trailer["/Info"] if "/Info" in reader.trailer else {}  # noqa: SIM401
        return str(info.get("/Keywords", "")).split(), signatures
    except Exception as error:  # on a damaged file, pyHanko raises errors of every type
        raise InputError(f"{name}: cannot be read as a PDF, or its digital signature is damaged") from error


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: no such certificate file")
    with reading(path, "the certificate"):
        return path.read_bytes()


def _holder(certificate: Any) -> str:
    return str(certificate.subject.native.get("common_name") or certificate.subject.human_friendly)


def _in_a_thread(work: Callable[[], Value]) -> Value:
    """pyHanko starts an event loop, which it cannot do in a thread that has one, as a notebook's does."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
