# Claims, excerpts and second readings from an OpenAI-compatible server, such as `vllm serve`; embeddings on the CPU.
claims:
  vlm: &server
    backend: endpoint
    base_url: http://127.0.0.1:8000/v1
    model: google/gemma-3-27b-it
    image_tokens: 288
    max_image_side_px: 896
  reply_scale: 1
  pool: {replicas: 1, memory_gib: 1, batch_size: 64}
excerpts:
  selector: vlm
  vlm: *server
  use_claim: true
  pool: {replicas: 1, memory_gib: 1}
judge:
  vlm: *server
  pool: {replicas: 1, memory_gib: 1}
