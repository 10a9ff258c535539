"""Att-RNN (Jin et al., 2017): an LSTM over the post's words and social counts, which attends to the image."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from xpose_ray.detectors.base import Batch, DetectorSpec
from xpose_ray.detectors.inputs import COUNTS
from xpose_ray.detectors.layers import mlp
from xpose_ray.detectors.mr2.base import WordsAndImageDetector, WordsAndImageSettings
from xpose_ray.detectors.mr2.threads import Threads
from xpose_ray.detectors.mr2.word_layers import WordVectors


class AttRnnSettings(WordsAndImageSettings):
    width: PositiveInt = 32
    """The width of words, of the counts and of the LSTM."""
    image_width: PositiveInt = 512
    """The width of the image's vector that words attend to."""
    max_words: PositiveInt = 100
    """How many of the post's words are read. A Chinese character is a word."""


class AttRnn(WordsAndImageDetector):
    Settings = AttRnnSettings

    def __init__(self, own: AttRnnSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        width, wide, self.max_words = own.width, own.image_width, own.max_words
        self.words, self.social = WordVectors(own.vocabulary, width), nn.Linear(len(COUNTS), width)
        self.lstm = nn.LSTM(2 * width, width, batch_first=True)
        self.image = mlp(nn.ReLU, self.encoders.image_width, wide, wide)
        self.attention = mlp(nn.ReLU, width, width, wide)
        self.classifier = nn.Linear(width + own.max_words, spec.classes)

    def forward(self, batch: Batch) -> Tensor:
        threads = Threads.of(batch)
        words, present = threads.post_words(self.max_words)
        # The counts are brought down to the size of new word vectors, which they would otherwise drown.
        social = self.social(threads.counts.log1p())[:, None].expand(-1, self.max_words, -1) / 10
        states = self.lstm(torch.cat([self.words(words), social], dim=2))[0] * present[..., None]
        image = self.image(self.encoders.image(batch)).softmax(dim=1)
        seen = torch.einsum("bld,bd->bl", self.attention(states).softmax(dim=2), image) * present
        return self.classifier(torch.cat([states.sum(dim=1) / present.sum(dim=1, keepdim=True), seen], dim=1))
