# The `gpu` preset on one 24 GB card, with the 12B Gemma in 8 bits.
# For the 27B one on two such cards, keep the quantization and set tensor_parallel to 2.
extends: gpu
claims:
  vlm: &gemma {model: google/gemma-3-12b-it, quantization: fp8_per_tensor}
judge:
  vlm: *gemma
