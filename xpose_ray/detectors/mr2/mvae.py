"""MVAE (Khattar et al., 2019): a variational autoencoder of the text and the image, whose code is classified.

B posts, L words, W the width.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from xpose_ray.detectors.base import Batch, DetectorSpec, class_loss
from xpose_ray.detectors.layers import mlp
from xpose_ray.detectors.mr2.base import WordsAndImageDetector, WordsAndImageSettings
from xpose_ray.detectors.mr2.threads import Threads
from xpose_ray.detectors.mr2.word_layers import WordVectors

NOISE = 0.01
# The decoder names a word's hash to this many values: a softmax over the whole vocabulary would be most of the work.
DECODED_WORDS = 2048


class MvaeSettings(WordsAndImageSettings):
    width: PositiveInt = 32
    """The width of words and of each LSTM. The code has twice that."""
    image_width: PositiveInt = 1024
    """The hidden width of the image's encoder and decoder."""
    max_words: PositiveInt = 20
    """How many of the post's words are read. A Chinese character is a word."""


class Mvae(WordsAndImageDetector):
    Settings = MvaeSettings
    reads_replies = False

    def __init__(self, own: MvaeSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        width, code, image, self.max_words = own.width, 2 * own.width, self.encoders.image_width, own.max_words
        self.words = WordVectors(own.vocabulary, width)
        self.read = nn.LSTM(width, width, num_layers=2, batch_first=True, bidirectional=True)
        self.text = mlp(nn.Tanh, 2 * width, width).append(nn.Tanh())
        self.image = mlp(nn.Tanh, image, own.image_width, width).append(nn.Tanh())
        self.code = mlp(nn.Tanh, code, code, 2 * code)
        self.to_text = mlp(nn.Tanh, code, width).append(nn.Tanh())
        self.write = nn.LSTM(width, width, num_layers=2, batch_first=True)
        self.to_words = nn.Linear(width, DECODED_WORDS)
        self.to_image = mlp(nn.Tanh, code, width, own.image_width, image)
        self.classifier = mlp(nn.Tanh, code, code, width, spec.classes)

    def forward(self, batch: Batch) -> Tensor:
        words, present = Threads.of(batch).post_words(self.max_words)
        return self.classifier(self._encode(words, present, self.encoders.image(batch))[0])

    def loss(self, batch: Batch, class_weights: Tensor | None = None) -> Tensor:
        (words, present), image = Threads.of(batch).post_words(self.max_words), self.encoders.image(batch)
        mean, log_variance = self._encode(words, present, image)
        code = mean + NOISE * (log_variance / 2).exp() * torch.randn_like(mean)
        written = self.write(self.to_text(code)[:, None].expand(-1, self.max_words, -1))[0]
        text_loss = F.cross_entropy(self.to_words(written[present]).float(), words[present] % DECODED_WORDS)
        image_loss = ((self.to_image(code) - image.detach()).square() * image.any(dim=1, keepdim=True)).mean()
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2
        return class_loss(self.classifier(code), batch.labels, class_weights) + text_loss + image_loss + divergence

    def _encode(self, words: Tensor, present: Tensor, image: Tensor) -> tuple[Tensor, ...]:
        """The code's mean and log variance, each [B, 2W], from words [B, L]."""
        packed = pack_padded_sequence(
            self.words(words), present.sum(dim=1).cpu(), batch_first=True, enforce_sorted=False
        )
        _, (last, _) = self.read(packed)
        text = self.text(torch.cat([last[-2], last[-1]], dim=1))
        return self.code(torch.cat([text, self.image(image)], dim=1)).float().chunk(2, dim=1)
