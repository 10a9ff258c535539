"""TRENT with the same weights and results as the readable form, for a fraction of the arithmetic."""

import torch
from torch import Tensor

from xpose_ray.common.routes import Route
from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.folded_attention import KeySets, attend_to_one, attend_to_sets
from xpose_ray.detectors.settings import Stream
from xpose_ray.detectors.trent import QUERY, Trent


class FastTrent(Trent):
    """Replaces the attention alone, unless `fast` is off."""

    def attend(self, post: dict[Route, Tensor], batch: Batch) -> dict[Stream, Tensor]:
        if not self.settings.fast:
            return super().attend(post, batch)
        attended: dict[Stream, Tensor] = {}
        keys = None
        for stream in self.streams:
            mha = self.block(stream).mha
            if stream == "text_image":
                attended[stream] = attend_to_one(mha, post["image"])
                continue
            if keys is None or self.settings.same_route_only:
                keys = self._keys(batch, self.routes_seen(stream))
            attended[stream] = attend_to_sets(mha, post[QUERY[stream]], keys)
        return attended

    def _keys(self, batch: Batch, routes: slice) -> KeySets:
        """The evidence on these routes, projected without its padding."""
        rows = torch.full_like(batch.present, -1, dtype=torch.long)
        rows[batch.present] = torch.arange(len(batch.evidence), device=rows.device)
        return KeySets.gather(batch.evidence, rows[:, routes].flatten(1), self.project["evidence"])
