"""TRENT as section 4.3 of its paper reads. This form is the reference for the fast one.

B posts, L keys for each post, W the hidden width.
"""

import torch
from torch import Tensor, nn

from xpose_ray.common.routes import ROUTES, Route
from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, as_logits
from xpose_ray.detectors.settings import Stream, TrentSettings
from xpose_ray.detectors.signals import SIGNALS, signals

# The side of the post that is each stream's query.
QUERY: dict[Stream, Route] = {"image_evidence": "image", "text_evidence": "text", "text_image": "text"}
# A few values from 0 to 1 would otherwise go unnoticed among the thousands that the streams give.
SIGNAL_SCALE = 30


class CrossAttention(nn.Module):
    """The paper's block C, in two halves so that the fast form can replace the first."""

    def __init__(self, settings: TrentSettings) -> None:
        super().__init__()
        width = settings.width
        self.mha = nn.MultiheadAttention(width, settings.heads, batch_first=True)
        self.norm = nn.LayerNorm(width)
        self.ffn = nn.Sequential(nn.Linear(width, width), nn.GELU())
        if settings.feed_forward == "paper":
            self.ffn.append(nn.Linear(width, width))
        self.norm_ffn = nn.LayerNorm(width)
        self.dropout = nn.Dropout(settings.dropout)

    def attend(self, query: Tensor, keys: Tensor, present: Tensor | None = None) -> Tensor:
        """[B, W] from a query [B, W], keys [B, L, W] and which of them are present [B, L]."""
        padding = None if present is None else ~present
        return self.mha(query[:, None], keys, keys, key_padding_mask=padding, need_weights=False)[0][:, 0]

    def forward(self, query: Tensor, attended: Tensor) -> Tensor:
        mixed = self.norm(query + self.dropout(attended))
        return self.norm_ffn(mixed + self.dropout(self.ffn(mixed)))


class Trent(Detector):
    """Three cross-attention streams, relational fusion and a linear classifier."""

    Settings = TrentSettings

    def __init__(self, own: TrentSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.settings = own
        self.streams: tuple[Stream, ...] = own.streams if spec.settings.use_image else ("text_evidence",)
        inputs = {side for stream in self.streams for side in stream.split("_")}
        self.project = nn.ModuleDict(
            {name: nn.Linear(width, own.width) for name, width in spec.widths._asdict().items() if name in inputs}
        )
        self.blocks = nn.ModuleDict({stream: CrossAttention(own) for stream in self.streams})
        parts = 4 if own.fusion == "relational" else 2
        fused = len(self.streams) * parts * own.width
        self.classifier = nn.Linear(fused + SIGNALS * own.signals, spec.outputs)

    def forward(self, batch: Batch) -> Tensor:
        # A missing image is zeros, so its projection is the bias: a learnt stand-in.
        post = {side: self.project[side](getattr(batch, side)) for side in ROUTES if side in self.project}
        attended = self.attend(post, batch)
        fused = []
        for stream in self.streams:
            query = post[QUERY[stream]]
            result = self.blocks[stream](query, attended[stream])
            fused += [query, result]
            if self.settings.fusion == "relational":
                fused += [(query - result).abs(), query * result]
        if self.settings.signals:
            fused.append(SIGNAL_SCALE * signals(batch))
        return as_logits(self.classifier(torch.cat(fused, dim=1)))

    def attend(self, post: dict[Route, Tensor], batch: Batch) -> dict[Stream, Tensor]:
        """Each stream's attention output [B, W], given the post's projected text and image."""
        attended = {}
        evidence = self.project["evidence"](batch.padded_evidence) if "evidence" in self.project else None
        for stream in self.streams:
            query = post[QUERY[stream]]
            if evidence is None or stream == "text_image":
                attended[stream] = self.block(stream).attend(query, post["image"][:, None])
            else:
                seen = self.routes_seen(stream)
                keys, present = evidence[:, seen].flatten(1, 2), batch.present[:, seen].flatten(1)
                # As in the authors' model, a post with no evidence attends to its padding.
                attended[stream] = self.block(stream).attend(query, keys, present | ~present.any(dim=1, keepdim=True))
        return attended

    def routes_seen(self, stream: Stream) -> slice:
        """The part of the route axis that an evidence stream attends to."""
        own = ROUTES.index(QUERY[stream])
        return slice(own, own + 1) if self.settings.same_route_only else slice(None)

    def block(self, stream: Stream) -> CrossAttention:
        block = self.blocks[stream]
        assert isinstance(block, CrossAttention)
        return block
