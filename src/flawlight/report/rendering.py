"""Still pictures of a part's real surface, for paper."""

import numpy as np

from flawlight.report.plots import Drawing
from flawlight.results.shape import COLOURS, scale_end
from flawlight.volumes.expected.skin import Skin

_SIDE, _RAYS = 340, 360  # pixels of the drawing, and rays along its side
_TURN, _TILT = 0.6, 0.45  # radians about z and above the horizon, as the 3D viewer starts
_LIGHT = (-0.3, 0.45, -0.84)  # to the right, upwards and away from the eye


def surface_pictures(skin: Skin, labels: list[tuple[np.ndarray, str]]) -> list[Drawing]:
    """Return a `skin` in the colours of its deviation, from above and from below, with `labels` at places."""
    return [_picture(skin, labels, _TURN, _TILT), _picture(skin, labels, _TURN + np.pi, -_TILT)]


def _picture(skin: Skin, labels: list[tuple[np.ndarray, str]], turn: float, tilt: float) -> Drawing:
    mesh = skin.mesh
    right, level = np.array([(0, -np.sin(turn), np.cos(turn)), (0, np.cos(turn), np.sin(turn))])
    up, away = (
        np.cos(tilt) * np.eye(3)[0] + np.sin(tilt) * level,
        np.cos(tilt) * level - np.sin(tilt) * np.eye(3)[0],
    )
    frame = np.array([right, up, away])
    seen = mesh.vertices @ frame.T
    middle, half = (seen.min(axis=0) + seen.max(axis=0)) / 2, 0.6 * np.ptp(seen[:, :2], axis=0).max()
    steps = half * (np.arange(0.5, _RAYS) * 2 / _RAYS - 1)
    starts = (middle + np.stack(np.broadcast_arrays(steps, -steps[:, None], -mesh.size), axis=-1)) @ frame
    faces = mesh.first_hits(starts.reshape(-1, 3), np.broadcast_to(away, (_RAYS**2, 3)))[0]
    pixels = COLOURS(0.5 + skin.deviation[mesh.faces[faces]].mean(axis=1) / (2 * scale_end(skin)))
    lit = skin.normals[mesh.faces[faces]].mean(axis=1) @ frame.T @ _LIGHT
    pixels[:, :3] *= (0.5 + 0.5 * lit.clip(0))[:, None]
    pixels[:, 3] = faces >= 0
    ends = middle[:2] + np.array([[-half], [half]])
    drawing = Drawing("The real surface, coloured by its deviation", ends, (_SIDE, _SIDE))
    drawing.image(255 * pixels.reshape(_RAYS, _RAYS, 4), ends)
    origin = ends[0] + 0.21 * half
    for name, direction in zip("zyx", 0.16 * half * frame[:2].T, strict=True):
        drawing.lines([np.array([origin, origin + direction])], "currentColor", width=1)
        drawing.label(origin + 1.3 * direction - 0.04 * half, name)
    for place, text in labels:
        drawing.symbols(frame[None, :2] @ place, np.array([12]), "○", "currentColor")
        drawing.label(frame[:2] @ place, text)
    return drawing
