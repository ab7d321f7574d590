"""Which sound images are shots of one item. The threshold must hold for a new item, so each counts once."""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

_GAP = 0.5  # an item's shots are closer to each other than this share of the way to any other image
_FEWEST_ITEMS = 5  # fewer groups than this, if they are large, are kinds of product
_NEAR_COPY = 0.6  # of the distance to an ordinary neighbour
_ORDINARY = 6  # the rank of that neighbour


def item_numbers(edges: Tensor) -> np.ndarray:
    """Return the item that each image shows, from its edge features. Items are numbered as they appear.

    >>> item_numbers(torch.tensor([0, 5, 0.1, 9, 9.1, 13, 5.1, 17, 21, 25])[:, None]).tolist()
    [0, 1, 0, 2, 2, 3, 1, 4, 5, 6]
    """
    groups = _groups(edges, len(edges) // 2)
    all_items = (np.bincount(groups) > 1).sum() >= _FEWEST_ITEMS
    return groups if all_items else _groups(edges, len(edges) // _FEWEST_ITEMS)


def kinds(edges: Tensor) -> int:
    """Return into how many tight groups all the images fall, if those are too few to be items; else 0."""
    sizes = np.bincount(_groups(edges, len(edges) - 2))
    return len(sizes) if len(sizes) < _FEWEST_ITEMS and sizes.min() > 1 else 0


def first_shots(items: np.ndarray) -> np.ndarray:
    """Return the index of each item's first image, given the item that each image shows."""
    return np.unique(items, return_index=True)[1]


def renumbered(items: np.ndarray) -> np.ndarray:
    """Return the `items` that some images show, numbered from 0 as they appear."""
    _, firsts, places = np.unique(items, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]


def strangers(edges: Tensor, items: np.ndarray) -> Tensor:
    """Return which sound images each may be compared with when the threshold is set.

    Args:
        edges: The images' edge features.
        items: The item that each image shows.

    Returns:
        A table of (image, image). It is False for shots of one item, and for near copies such as that item
        in other light. With one of those in the bank, a sound image would score lower than a new one does.
    """
    apart = _apart(edges[first_shots(items)])
    ordinary = apart.sort().values[:, min(len(apart) - 1, _ORDINARY), None]
    return (apart >= _NEAR_COPY * ordinary).fill_diagonal_(False)[items][:, items]


def _groups(edges: Tensor, largest: int) -> np.ndarray:
    """Each image joins its neighbours before the last wide gap in its sorted distances."""
    apart = _apart(edges)
    nearest = apart.sort().values[:, : max(largest, 1) + 1]
    reach = nearest[:, :-1].where(nearest[:, :-1] < _GAP * nearest[:, 1:], 0).amax(dim=1, keepdim=True)
    return connected_components((apart <= reach).numpy() & (reach > 0).numpy(), directed=False)[1]


def _apart(edges: Tensor) -> Tensor:
    return torch.cdist(edges.double(), edges.double()).fill_diagonal_(0)
