"""Features of sound images, and how far a new feature is from them."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.images.products import product

_NEIGHBOURS = 8
_BANK_PER_NEIGHBOUR = 16  # a small bank gives fewer neighbours, or they would not be near
_QUERIES = 256  # at a time, so that their table of distances stays in the processor's cache
_GROUP = 32  # the root of the default bank's size over the neighbours sought, which makes the search quickest
_THINNING = 8  # screening uses one vector in this many, and then seeks one query in this many in full
_FEWEST_SCREENED = 512  # queries, or vectors of the thinned bank. With fewer, a full search is quick anyway.
_SAMPLE = 32  # queries, which give the mean shrinkage to about 1 %
_UNUSUAL = 48  # patches: a harmless mark that warms no more of them is learnt from one example
_SPARE = 4  # more candidates than neighbours, since rounding can change their order


@dataclass(frozen=True)
class Bank:
    """Feature vectors of sound images.

    Attributes:
        vectors: float32 of shape (vectors, features).
        owners: The sound image that each vector came from.
        device: Where the search runs.
    """

    vectors: Tensor
    owners: Tensor
    device: str = "cpu"
    _tables: dict[torch.dtype, Tensor] = field(default_factory=dict, init=False, repr=False)

    def distances(
        self, queries: Tensor, usable: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Return each query's distance to the mean of its nearest vectors.

        Averaging the neighbours cancels their own noise, which a single nearest one would add.

        Args:
            queries: Of shape (queries, features).
            usable: For each sound image, whether its vectors may be used. By default all may.
            dtype: The type in which candidates are sought. They are then compared in float32.
        """
        table, offsets, available = self._table(dtype), self._offsets, len(self.vectors)
        if usable is not None:
            barred, available = self._barred(usable[None])
            offsets = offsets + barred[0]
        offsets = offsets.to(table)
        found = [
            self._to_neighbours(chunk, product(chunk - self._centre, table, offsets), available)
            for chunk in queries.split(_QUERIES)
        ]
        return torch.cat(found)

    def knowing(self, queries: Tensor, owner: int, usable: Tensor) -> "Bank":
        """Return the bank with an image's furthest `queries`, each often enough to be all its own neighbours.

        Args:
            queries: All of that image's features.
            owner: Its number.
            usable: For each sound image, whether it may show what is usual without this one.
        """
        furthest = self.distances(queries, usable).topk(min(_UNUSUAL, len(queries))).indices
        added = queries[furthest].repeat_interleave(_NEIGHBOURS, dim=0)
        owners = torch.cat([self.owners, torch.full((len(added),), owner)])
        return Bank(torch.cat([self.vectors, added]), owners, self.device)

    def screened_distances(self, queries: Tensor, usable: Tensor | None, dtype: torch.dtype) -> Tensor:
        """Return `distances` in a quarter of the time: exact for the furthest queries, and else estimated.

        All queries are sought in a thinned bank, and those that are furthest from it in the whole one. The
        others' distances are shrunk by as much as those of a regular sample of them are.
        """
        if len(queries) < _FEWEST_SCREENED or len(self.vectors) < _THINNING * _FEWEST_SCREENED:
            return self.distances(queries, usable, dtype)
        rough = self._thinned.distances(queries, usable, dtype)
        furthest, rest = rough.argsort(descending=True).tensor_split([len(queries) // _THINNING])
        sample = rest[:: len(rest) // _SAMPLE]
        exact = self.distances(queries[torch.cat([furthest, sample])], usable, dtype)
        shrinkage = exact[len(furthest) :].sum() / rough[sample].sum().clamp(min=1e-12)
        return (rough * shrinkage).index_copy_(0, furthest, exact[: len(furthest)])

    def distances_within(self, queries: Tensor, subsets: Tensor, dtype: torch.dtype) -> Tensor:
        """Return `distances` for a few queries and several choices of sound images, in one pass.

        Args:
            queries: Of shape (queries, features).
            subsets: Of shape (subsets, sound images), each row like `usable`.
            dtype: The type in which candidates are sought.

        Returns:
            A tensor of shape (subsets, queries).
        """
        barred, available = self._barred(subsets)
        table = self._table(dtype)
        closeness = product(queries - self._centre, table, self._offsets.to(table)) + barred[:, None].to(
            table
        )
        found = self._to_neighbours(queries.repeat(len(subsets), 1), closeness.flatten(0, 1), available)
        return found.unflatten(0, (len(subsets), -1))

    def nearest_owner(self, query: Tensor) -> int:
        """Return the sound image that the vector nearest to a query came from."""
        return int(self.owners[(self.vectors - query).norm(dim=1).argmin()])

    def _to_neighbours(self, queries: Tensor, closeness: Tensor, available: int) -> Tensor:
        count = max(1, min(_NEIGHBOURS, available, len(self.vectors) // _BANK_PER_NEIGHBOUR))
        chosen = _largest(closeness, max(1, min(count + _SPARE, available))).cpu()
        steps = F.embedding(chosen, self.vectors).sub_(queries[:, None])
        nearest = steps.norm(dim=2).topk(count, largest=False).indices
        shares = torch.zeros(chosen.shape).scatter_(1, nearest, 1 / count)
        return steps.mul_(shares[..., None]).sum(dim=1).norm(dim=1)

    def _barred(self, subsets: Tensor) -> tuple[Tensor, int]:
        """Return -inf for each subset's unusable rows of the table, and the fewest rows that any leaves."""
        allowed = subsets[:, self.owners]
        return torch.where(F.pad(allowed, (0, self._padding)), 0, -torch.inf), int(allowed.sum(dim=1).min())

    @cached_property
    def _thinned(self) -> "Bank":
        return Bank(self.vectors[::_THINNING].contiguous(), self.owners[::_THINNING], self.device)

    @property
    def _padding(self) -> int:
        return -len(self.vectors) % _GROUP

    @cached_property
    def _centre(self) -> Tensor:
        """Products of vectors around their own mean are small, and so lose less to rounding."""
        return self.vectors.mean(dim=0)

    @cached_property
    def _offsets(self) -> Tensor:
        """With these added, the largest product with a query is that of the nearest vector."""
        offsets = -(self.vectors - self._centre).square().sum(dim=1) / 2
        return F.pad(offsets, (0, self._padding), value=-torch.inf)

    def _table(self, dtype: torch.dtype) -> Tensor:
        if dtype not in self._tables:
            padded = F.pad(self.vectors - self._centre, (0, 0, 0, self._padding))
            self._tables[dtype] = padded.to(self.device, dtype)
        return self._tables[dtype]


def _largest(values: Tensor, count: int) -> Tensor:
    """Return `values.topk(count).indices`, but sooner: those lie in the groups with the largest maxima."""
    groups = values.shape[1] // _GROUP
    best = values.unflatten(1, (_GROUP, groups)).amax(dim=1).topk(min(count, groups), sorted=False).indices
    members = (best[:, :, None] + groups * torch.arange(_GROUP, device=values.device)).flatten(1)
    return members.gather(1, values.gather(1, members).topk(count, sorted=False).indices)
