"""Time and peak memory on a 2048^3 16-bit scan (17 GB) of a rod in air, with 100,000 pores in it.

Usage: giant.py MODEL FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from timing import flawlight

SIDE, RADIUS, PITCH = 2048, 268, 16


def write_rod(path: Path) -> int:
    """Returns the number of pores."""
    rng, (y, x) = np.random.default_rng(0), np.ogrid[:SIDE, :SIDE]
    rod = ndi.gaussian_filter((np.hypot(y - SIDE / 2, x - SIDE / 2) < RADIUS).astype("f4"), 0.9)
    sites = np.hypot(y[8::PITCH] - SIDE / 2, x[:, 8::PITCH] - SIDE / 2) < RADIUS - 12
    pore = ndi.gaussian_filter((np.linalg.norm(np.indices((PITCH,) * 3) - 8, axis=0) < 2.5).astype("f4"), 0.9)
    planes = [(8000 + 20000 * rod * (1 - np.kron(sites, one))).astype("<i2") for one in pore]
    noise = rng.normal(0, 500, 4 * SIDE**2).astype("<i2")
    with path.open("wb") as file:
        for z, start in enumerate(rng.integers(3 * SIDE**2, size=SIDE)):
            file.write((planes[z % PITCH].ravel() + noise[start : start + SIDE**2]).data)
    return int(sites.sum()) * SIDE // PITCH


def main(model: str, folder: str) -> None:
    scan, out = Path(folder) / f"rod_{SIDE}x{SIDE}x{SIDE}_uint16_le.raw", Path(folder) / "result"
    scan.parent.mkdir(parents=True, exist_ok=True)
    pores = write_rod(scan)
    seconds, _, memory = flawlight("inspect", scan, "--model", model, "--out", out, "--force")
    defects, page = (
        json.loads((out / "summary.json").read_text())["defects"],
        (out / "report.html").stat().st_size,
    )
    print(
        f"{defects:,} defects for {pores:,} pores in {seconds / 60:.1f} "
        f"minutes and {memory:.2f} GB; report {page / 1e6:.1f} MB"
    )
    scan.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
