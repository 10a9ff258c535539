import json
import os
import subprocess
import sys

import pytest

from tests.ray_head import REPOSITORY

pytestmark = pytest.mark.slow


def benchmark(options, environment):
    command = [sys.executable, "-m", "benchmarks.gpu", *options.split()]
    environment = environment | {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)


def test_on_a_cpu_it_needs_no_download_and_both_sides_compute_the_same(head):
    small = "--seconds 0 --texts 4 --images 2 --pairs 4 --epochs 1 --posts 16 --architecture ViT-S-32-alt --layers 1"
    done = benchmark(f"--device cpu {small}", head.environment | {"RAY_ADDRESS": head.address})
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    assert all(result[name]["max_relative_error"] < 0.05 for name in ("clip_text", "clip_image", "inference"))
    assert (result["trent_epoch"]["items"], result["sweep"]["trials"]) == (16, 8)


def test_without_a_card_it_says_what_to_do():
    done = benchmark("", os.environ)
    assert done.returncode == 2 and "no CUDA card" in done.stderr and "--device cpu" in done.stderr
