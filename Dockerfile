# One image for every node of cluster.yaml and rayjob.yaml. It holds no key and no model, and has not been built.
# The CUDA version matches torch's, since vLLM compiles some kernels as it starts.
FROM rayproject/ray:2.61.0-py311-cu130

# Tesseract reads the scripts that RapidOCR cannot.
RUN sudo apt-get update && sudo apt-get install --yes --no-install-recommends tesseract-ocr tesseract-ocr-kor \
    tesseract-ocr-script-arab tesseract-ocr-script-cyrl tesseract-ocr-script-deva tesseract-ocr-script-viet \
    && sudo rm -rf /var/lib/apt/lists/*

WORKDIR /home/ray/xpose-ray
COPY --chown=ray:users pyproject.toml constraints.txt README.md LICENSE ./
COPY --chown=ray:users xpose_ray xpose_ray
# vLLM needs its own torch. xgrammar stays pinned, because those before 0.2.9 are slow with strings of bounded length.
RUN grep -v ^torch constraints.txt > /tmp/constraints.txt \
    && pip install --no-cache-dir --constraint /tmp/constraints.txt '.[vllm,s3]' 'vllm==0.36.*'
COPY --chown=ray:users jobs jobs
COPY --chown=ray:users configs configs

ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
