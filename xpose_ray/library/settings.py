"""How the library is indexed."""

from xpose_ray.encoders.settings import ImageModel, TextModel
from xpose_ray.settings import Pool, Section


class LibrarySettings(Section):
    """The [index](library.md#the-index) of your own pages, photos and fact-checks."""

    vectors: bool = True
    """Whether texts are also found by their meaning, and photos after editing. If not, no model is needed."""
    text_encoder: TextModel = TextModel()
    image_encoder: ImageModel = ImageModel()
    pool: Pool = Pool(memory_gib=2, batch_size=256)
    """The actors that embed what is new in the library."""
