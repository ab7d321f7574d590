"""Count how often `flawlight compare` finds a difference between batches that are drawn from a pore model.

A part of 1 cm³ has a Poisson number of pores, about 60, with log-normal diameters about 0.2 mm. Their rate
scatters by 20 % from part to part. It has a bore, and a verdict that follows its largest pore.

    python benchmarks/compare.py --parts 12 --trials 20
"""

import argparse

import numpy as np
import polars as pl

from flawlight.api.comparing import Scanned, compared


def part(rng: np.random.Generator, rate: float) -> Scanned:
    """Return a part whose process makes `rate` times the usual number of pores."""
    diameters = 0.2 * rng.lognormal(0, 0.35, rng.poisson(60 * rate * rng.lognormal(0, 0.2)))
    kinds = rng.choice(["pore", "lack of fusion", "crack"], len(diameters), p=[0.8, 0.17, 0.03])
    defects = pl.DataFrame({"kind": kinds, "diameter": 1.2 * diameters, "equivalent_diameter": diameters})
    figures = {"part": 1, "volume": 1000.0, "porosity_percent": float(np.pi / 60 * (diameters**3).sum())}
    bore = {"name": "bore", "characteristic": "diameter", "part": None, "to": None, "doubt": None}
    summary = {
        "scan": f"{rng.integers(10**6)}.tif",
        "unit": "mm",
        "spacing": [0.03] * 3,
        "rules_as_given": {},
    }
    summary |= {"smallest_visible_diameter": 0.06, "kinds": dict.fromkeys(kinds.tolist())}
    summary["parts"] = [figures | {"verdict": "reject" if diameters.max() > 0.5 else "accept"}]
    summary["features"] = [bore | {"value": rng.normal(5, 0.01)}]
    return Scanned(summary, defects.with_columns(part=1))


def differing(rate: float, parts: int, trials: int, seed: int = 0) -> int:
    """Return in how many trials a second batch, with `rate` times the porosity, shows any difference."""
    rng, found = np.random.default_rng([seed, round(100 * rate)]), 0
    for _ in range(trials):
        batches = {name: [part(rng, own) for _ in range(parts)] for name, own in (("a", 1), ("b", rate))}
        found += compared(batches).differences["beyond_chance"].any()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", type=int, default=12, help="in each batch")
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    for name, rate in {
        "One process": 1,
        "Half as much porosity again": 1.5,
        "Half the porosity": 0.5,
    }.items():
        print(f"{name}: a difference in {differing(rate, options.parts, options.trials)} of {options.trials}")
