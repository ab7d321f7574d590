"""Small scans, certificates and forgeries for the tests of batches and records."""

import hashlib
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from phantoms import ball, scanned

SHAPE = (32, 32, 32)


@cache
def cube(kind):
    """Voxels of 20 um. A flawed cube has a pore 0.16 mm across."""
    density = np.zeros(SHAPE)
    density[4:28, 4:28, 4:28] = 1
    return scanned(density * ~(ball(SHAPE, (16, 16, 16), 4) & (kind == "flawed")), 0.02)


def reseal(folder):
    """Make a result's checksums anew, as a forger would."""
    first, *lines, _ = (seal := folder / "flawlight.sha256").read_text().splitlines(keepends=True)
    names = {line[66:-1] for line in lines} | {"decisions.jsonl"}
    files = ((name, folder / name) for name in sorted(names) if (folder / name).is_file())
    body = first + "".join(
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {name}\n" for name, file in files
    )
    seal.write_text(f"{body}# The lines above: {hashlib.sha256(body.encode()).hexdigest()}\n")


def certificate(holder, password, days=1):
    """Return a self-signed certificate that ends in so many days: as PKCS #12 with its key, and as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, holder)])
    made = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(9), now + timedelta(days)
    ).sign(key, hashes.SHA256())
    locked = serialization.BestAvailableEncryption(password.encode())
    return (
        pkcs12.serialize_key_and_certificates(None, key, made, None, locked),
        made.public_bytes(serialization.Encoding.PEM),
    )
