# For a laptop: small models, no GPU and no key.
claims:
  # No claims are written unless you name a model or set `enabled`. The rest suits SmolVLM, the default model.
  vlm:
    max_image_side_px: 512
    image_tokens: 128
    processor_kwargs: {do_image_splitting: false}
  max_queries: 1
  reply_scale: 0.3
  pool: {memory_gib: 4, batch_size: 8}
search:
  pool: {batch_size: 256}
fetch:
  pool: {batch_size: 256}
excerpts:
  selector: ranker
  # A small model invents too much to steer the choice of quotes.
  use_claim: false
  pool: {memory_gib: 2, batch_size: 64}
captions:
  pool: {batch_size: 64}
judge:
  vlm: {max_image_side_px: 512, image_tokens: 128, processor_kwargs: {do_image_splitting: false}}
embeddings:
  pool: {memory_gib: 3, batch_size: 256}
detector:
  name: trent-plus
