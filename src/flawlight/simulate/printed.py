"""Print a design: give it a pose, a rough skin and defects, and record how much of each voxel they fill."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

from flawlight.errors import InputError
from flawlight.simulate.designs import Design, draw_design
from flawlight.simulate.occupancy import Filling, fill
from flawlight.simulate.printed_flaws import draw_shape

PRINTED_SIZES = range(64, 385)  # a smaller volume has no room for two walls and a thread

# For each kind and site: its share of the defects, and its least and greatest radius in voxels.
_MIX = {
    ("pore", "bulk"): (0.19, 0.6, 4.0),
    ("pore", "skin"): (0.10, 0.7, 2.5),
    ("pore", "wall"): (0.08, 0.7, 1.8),
    ("pore", "strut"): (0.07, 0.7, 1.4),
    ("inclusion", "bulk"): (0.07, 0.8, 3.0),
    ("inclusion", "skin"): (0.06, 0.8, 2.5),
    ("inclusion", "strut"): (0.06, 0.8, 2.2),
    ("lack of fusion", "bulk"): (0.12, 3.0, 9.0),
    ("crack", "bulk"): (0.05, 4.0, 8.0),
    ("crack", "surface"): (0.09, 5.0, 12.0),
    ("crack", "through wall"): (0.07, 8.0, 13.0),  # longer than the thickest wall is thick
    ("trapped powder", "channel"): (0.04, 7.0, 13.0),
}
_OPEN = {"bulk": False, "surface": True, "through wall": True}  # at other sites a defect may be either
_ROUGHNESS = 0.3  # voxels, root mean square, on faces that look up or sideways
_DOWN_SKIN = 0.9  # voxels on ceilings, which are melted onto loose powder
_INCLUSION_DENSITY = (2.0, 6.0)  # against the metal's: up to tungsten in titanium
_POWDER_DENSITY = (0.55, 0.1)  # the mean is that of poured spheres, and grains vary it from voxel to voxel
_LEAST_VOLUME = 0.25  # voxels; anything smaller leaves no trace in a scan
_CLEARANCE = 2  # voxels between defects, so that no voxel or mask is shared
_SCHEMA = pl.Schema(
    {"id": int, "kind": str, "x": float, "y": float, "z": float, "voxels": int}
    | {"site": str, "open": bool, "volume": float, "diameter": float, "fullest": float}
)


@dataclass(frozen=True)
class PrintedPart:
    """A part's density against the metal's, and its truth as a `Simulation` gives it."""

    density: np.ndarray
    part: np.ndarray
    labels: np.ndarray
    occupancy: np.ndarray
    defects: pl.DataFrame


def print_part(
    design: int, size: int, defects: int, voxel_size: float, rng: np.random.Generator
) -> PrintedPart:
    """Make one part to a design, turned about z and tilted by up to 3 degrees about y and x.

    Args:
        design: The number that picks the design.
        size: The voxels along each side of the volume.
        defects: How many defects to put in.
        voxel_size: In millimetres, for the table of defects.
        rng: Decides the pose, the roughness and the defects.

    Raises:
        InputError: If that many defects do not fit.
    """
    pose = Rotation.from_euler("xyz", [rng.uniform(0, 360), *rng.uniform(-3, 3, 2)], degrees=True)
    grid = np.indices((size,) * 3, np.float32) - np.float32((size - 1) / 2)
    nominal = draw_design(design, np.tensordot(pose.as_matrix().astype(np.float32), grid, 1), size)
    distance = roughen(nominal.solid, rng)
    metal = np.clip(0.5 - distance, 0, 1)
    density = metal * (1 + (nominal.pin_density - 1) * np.clip(0.5 - nominal.pins, 0, 1))
    taken = density > metal  # defects keep out of the second material
    sites = _sites(nominal, distance)
    labels = np.zeros(distance.shape, np.int32)
    occupancy = np.zeros_like(density)
    rows = []
    for index in range(1, defects + 1):
        placed = _place(nominal, distance, sites, taken, rng)
        if placed is None:
            raise InputError(
                f"only {index - 1} defects fit in this part: ask for fewer, or for a larger size"
            )
        kind, site, filling = placed
        where = tuple(filling.voxels.T)
        if kind == "trapped powder":
            density[where] += filling.shares * rng.normal(*_POWDER_DENSITY, len(filling.shares))
        else:
            # The defect's share is sampled and the metal's is estimated, so the first can be a little more.
            density[where] = np.maximum(density[where] - filling.shares, 0)
        if kind == "inclusion":
            density[where] += filling.shares * rng.uniform(*_INCLUSION_DENSITY)
        occupancy[where] = filling.shares
        mask = filling.mask()
        labels[tuple(mask.T)] = index
        for offset in np.ndindex((2 * _CLEARANCE + 1,) * 3):
            taken[tuple(np.clip(filling.voxels + offset - _CLEARANCE, 0, size - 1).T)] = True
        z, y, x = filling.points.mean(axis=0) * voxel_size
        rows.append(
            {"id": index, "kind": kind, "x": x, "y": y, "z": z, "voxels": len(mask), "site": site}
            | {"open": filling.reaches_air(distance), "volume": filling.shares.sum() * voxel_size**3}
            | {"diameter": filling.diameter() * voxel_size, "fullest": filling.shares.max()}
        )
    return PrintedPart(density, distance < 0, labels, occupancy, pl.DataFrame(rows, _SCHEMA))


def roughen(solid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the signed distance to a rough skin, which is roughest where it faces down."""
    grain = ndi.gaussian_filter(rng.standard_normal(solid.shape, np.float32), 1.2)
    # Faces that overhang by less than 30 degrees carry themselves.
    overhang = np.clip(-2 * np.gradient(solid, axis=0) - 1, 0, 1)
    distance = solid + grain / grain.std() * (_ROUGHNESS + (_DOWN_SKIN - _ROUGHNESS) * overhang)
    # Roughness alone must make neither loose crumbs nor pores, because the truth would not list them.
    for sign in (1, -1):
        pieces, _ = ndi.label(sign * distance < 0)
        loose = (pieces > 0) & (pieces != np.bincount(pieces[pieces > 0]).argmax())
        distance[loose] = sign * 0.5
    return distance


def _sites(nominal: Design, distance: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each site, the voxels on which a defect there may be centred."""
    depth = ndi.distance_transform_edt(distance < 0)
    thick = ndi.maximum_filter(depth, 7) >= 4
    surface = np.abs(nominal.solid) < 0.5
    places = {
        "bulk": depth >= 4,
        "skin": thick & (depth > 1) & (depth <= 2.5),
        "wall": ~thick & (nominal.walls < -1),
        "strut": ~thick & (nominal.struts < -1),
        "surface": surface & ndi.maximum_filter(depth >= 4, 9),
        "through wall": surface & ~thick & (nominal.walls < 0.5),
        "channel": nominal.channel < -2,
    }
    return {site: np.argwhere(place) for site, place in places.items()}


def _place(
    nominal: Design,
    distance: np.ndarray,
    sites: dict[str, np.ndarray],
    taken: np.ndarray,
    rng: np.random.Generator,
) -> tuple[str, str, Filling] | None:
    """Return a new defect's kind, site and filling, or None if there seems to be no room for one."""
    for choice in rng.choice(len(_MIX), 10, p=[share for share, _, _ in _MIX.values()]):
        (kind, site), (_, least, most) = list(_MIX.items())[choice]
        # Powder lies in the channel's air, out to its rough wall.
        host = np.maximum(-distance, nominal.channel - 3) if site == "channel" else distance
        for voxel in rng.choice(sites[site], 10) if len(sites[site]) else ():
            radius = least * (most / least) ** rng.random()
            near = nominal.solid[tuple(slice(at - 1, at + 2) for at in voxel)]
            normal = np.mean(np.gradient(near), axis=(1, 2, 3)) if site != "bulk" else rng.standard_normal(3)
            shape = draw_shape(kind, radius, normal, rng)
            filling = fill(shape, voxel + rng.uniform(-0.5, 0.5, 3), radius, host)
            if filling.shares.sum() < _LEAST_VOLUME or taken[tuple(filling.voxels.T)].any():
                continue
            if site not in _OPEN or filling.reaches_air(distance) == _OPEN[site]:
                return kind, site, filling
    return None
