"""Features of sound images, and how far a new feature is from them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_NEIGHBOURS = 8
_QUERIES = 1024  # at a time, which bounds the table of distances


@dataclass(frozen=True)
class Bank:
    vectors: Tensor
    owners: Tensor
    """The sound image that each vector came from."""

    @cached_property
    def _norms(self) -> Tensor:
        return self.vectors.square().sum(dim=1)

    def distances(self, queries: Tensor, usable: Tensor | None = None) -> Tensor:
        """To the mean of the nearest vectors, among the sound images that are `usable`.

        Averaging the neighbours cancels their own noise, which a single nearest one would add.
        """
        norms = self._norms if usable is None else self._norms.where(usable[self.owners], torch.inf)
        count = max(1, min(_NEIGHBOURS, int(norms.isfinite().sum()), len(norms) // 16))
        found = []
        for chunk in queries.split(_QUERIES):
            nearest = torch.addmm(norms, chunk, self.vectors.T, alpha=-2).topk(count, largest=False).indices
            found.append((chunk - self.vectors[nearest].mean(dim=1)).norm(dim=1))
        return torch.cat(found)
