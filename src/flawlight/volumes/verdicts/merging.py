"""Which defects are near enough to be judged as one, and how large they are together."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from flawlight.tiles.store import Arrays
from flawlight.volumes.verdicts.memory import Memory
from flawlight.volumes.verdicts.reviewed import Reviewed


def groups(found: Reviewed, memory: Memory, within: float, way: int, rows: np.ndarray) -> np.ndarray:
    """Return a number for each row of the table. Those of the `rows` that merge in a reading share theirs."""
    boundaries, tips, count = found.boundaries, found.table["tips"].to_numpy() / 2, found.detected_count

    def near_pairs() -> Arrays:
        pairs, ligaments = boundaries.pairs_within(within + tips)
        kept = (ligaments <= within + tips[pairs].min(axis=1)) & (pairs < count).all(axis=1)
        return {"pairs": pairs[kept], "ligaments": ligaments[kept]}

    known, more = memory.recall(memory.key("pairs", within), near_pairs), [np.zeros((0, 2), int)]
    for row in range(count, len(tips)):
        apart = np.linalg.norm(boundaries.centres[:row] - boundaries.centres[row], axis=1)
        reach = within + boundaries.radii[:row] + boundaries.radii[row] + 2 * boundaries.spacing.max()
        near = np.flatnonzero(apart <= reach)
        more.append(np.c_[near, np.full_like(near, row)])
    pairs = np.concatenate([known["pairs"], *more])
    ligaments = np.r_[known["ligaments"], boundaries.ligaments(np.concatenate(more))]
    reach = np.full(len(tips), -np.inf)
    reach[rows] = (within + way * tips[rows]).clip(0)
    joined = pairs[ligaments <= reach[pairs].min(axis=1)]
    graph = coo_array((np.ones(len(joined)), joined.T), shape=(len(tips),) * 2)
    return connected_components(graph, directed=False)[1]


def joint_diameters(found: Reviewed, memory: Memory, members: pl.Series) -> np.ndarray:
    """Return the diameter around each list of rows. A list is remembered by the sum of its rows' marks."""
    sizes, rows = members.list.len().to_numpy(), members.explode().drop_nulls().to_numpy().astype(int)
    starts = sizes.cumsum(dtype=int) - sizes
    marks = np.random.RandomState(0).randint(1 << 62, size=len(found.table), dtype=np.int64)
    sums = np.add.reduceat(marks[rows], starts).tolist()
    stored = memory.known.get("diameters", {"sums": np.zeros(0, int), "diameters": np.zeros(0)})
    known = dict(zip(stored["sums"].tolist(), stored["diameters"].tolist(), strict=True))
    diameters = np.array([known.get(one, np.nan) for one in sums])
    for index in np.flatnonzero(np.isnan(diameters)).tolist():
        own = rows[starts[index] : starts[index] + sizes[index]]
        diameters[index] = found.boundaries.joint_diameter(own)
        if own.max() < found.detected_count:
            known[sums[index]] = diameters[index]
    memory.known["diameters"] = {"sums": np.fromiter(known, int), "diameters": np.array([*known.values()])}
    return diameters
