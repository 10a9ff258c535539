# The paper's models on vLLM and open_clip. Needs the `vllm` extra, and HF_TOKEN with access to Gemma.
#
# As written, it suits 80 GB cards. From seven cards all stages stream; with fewer, models take turns. On 24 GB
# cards MiniCPM-V (17 GB) and CLIP fit as they are, and Gemma 3 27B (55 GB) does not: see configs/gpu-24gb.yaml.
image_text:
  pool: {batch_size: 64}
# The second reader has this model and a pool like this one.
claims:
  enabled: true
  vlm:
    model: google/gemma-3-27b-it
    backend: vllm
    image_tokens: 288
    tensor_parallel: 1
    quantization: null
  # With a `tensor_parallel` over 1, each replica takes that many cards. Null replicas share the cards out.
  pool: {replicas: null, gpus: 1, cpus: 2, memory_gib: 16, batch_size: 256}
search:
  pool: {batch_size: 256}
fetch:
  pool: {batch_size: 256}
excerpts:
  selector: vlm
  vlm:
    model: openbmb/MiniCPM-V-4_5
    backend: vllm
    image_tokens: 768
    trust_remote_code: true
    stop: ["<|im_end|>", "<|endoftext|>"]
    chat_template_kwargs: {enable_thinking: false}
    tensor_parallel: 1
    quantization: null
  pool: {replicas: null, gpus: 1, cpus: 2, memory_gib: 12, batch_size: 256}
captions:
  pool: {batch_size: 256}
stances:
  # MiniCPM-V gives each quote's stance as it chooses it, which leaves only captions for these models.
  pool: {replicas: null, gpus: 0.25, cpus: 2, memory_gib: 4, batch_size: 256}
judge:
  vlm: {model: google/gemma-3-27b-it, backend: vllm, image_tokens: 288}
  pool: {replicas: null, gpus: 1, cpus: 2, memory_gib: 16, batch_size: 256}
encoder:
  kind: open_clip
  clip: {architecture: ViT-L-14, weights: openai}
embeddings:
  pool: {replicas: null, gpus: 0.25, cpus: 2, memory_gib: 4, batch_size: 1024}
detector:
  name: trent
