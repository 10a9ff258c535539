"""Runs one trial on Ray Train, with one worker or several. The trial keeps its own checkpoints."""

import logging
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray
import ray.data
import ray.train
from pyarrow import fs
from ray.train.torch import TorchConfig
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.torch.torch_trainer import TorchTrainer

from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.datasets.examples import Examples
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.errors import SetupError
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.streaming import configure_ray_data
from xpose_ray.settings import Pool
from xpose_ray.training.shards import from_rows, write_shards
from xpose_ray.training.trials import Trial

SHUFFLE_BUFFER_BATCHES = 16


def train_on_ray(posts: PostSet, trial: Trial, config: Config, progress: Progress) -> None:
    settings, store, rows = trial.train, posts.workspace.store, posts.rows["train"]
    nodes = placement.capacity()
    pool = Pool(replicas=settings.workers, cpus=settings.cpus_per_worker or 1, gpus=settings.gpus_per_worker)
    placement.check_fit("train", pool, nodes, "train.workers, train.cpus_per_worker or train.gpus_per_worker")
    if settings.cpus_per_worker is None:
        pool = placement.sized(pool.model_copy(update={"replicas": None}), settings.workers, nodes)
    placement.wait_for_room("train", [pool] * settings.workers, config.run.resource_timeout_s)

    run = f"runs/{trial.recipe}"
    # Ray Train would follow what it finds there, which in a stranger's workspace could be anything.
    store.delete_folder(run)
    job = {"trial": trial, "validation": ray.put(posts.examples(posts.rows["validation"])), "quiet": progress.quiet}
    datasets: dict[str, Any] = {}
    if streams := posts.size_gib(rows) > settings.in_memory_limit_gib:
        configure_ray_data(config.run.stall_timeout_s)
        files = write_shards(posts, trial, f"{run}/shards")
        # The workers may hold every CPU, and `read_parquet` would wait for one for ever.
        shards = ray.data.from_blocks([pa.table({"path": [file]}) for file in files]).randomize_block_order()
        datasets["train"] = shards.map_batches(
            _read_shard,
            fn_args=[store.filesystem],
            batch_size=None,
            num_cpus=0,
            compute=ray.data.TaskPoolStrategy(size=2 * settings.workers),
        )
    else:
        job["train"] = ray.put(posts.examples(rows))
    where = "streamed" if streams else "in memory"
    workers = counted(settings.workers, "worker")
    progress.note(f"Training {trial.detector.name} on {counted(len(rows), 'post')} ({where}) with {workers}")

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    trainer = TorchTrainer(
        _train,
        train_loop_config=job,
        datasets=datasets,
        # NCCL refuses two workers on one card.
        torch_config=TorchConfig(backend="gloo" if 0 < pool.gpus < 1 else None),
        scaling_config=ScalingConfig(
            num_workers=settings.workers,
            use_gpu=pool.gpus > 0,
            resources_per_worker={"CPU": pool.cpus, "GPU": pool.gpus},
        ),
        run_config=RunConfig(
            name=trial.recipe,
            storage_path=store.path("runs"),
            storage_filesystem=store.filesystem,
            failure_config=FailureConfig(max_failures=settings.max_failures, controller_failure_limit=2),
            logging_config=ray.train.LoggingConfig(log_level="ERROR"),
            # Ray Train starts CUDA before our function runs, so cards that are not ours must be hidden by then.
            worker_runtime_env={} if pool.gpus else {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}},
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        raise SetupError(f"Training stopped; the same command continues it from its checkpoint.\n{error}") from error
    store.delete_folder(run)


def _train(job: dict[str, Any]) -> None:
    from xpose_ray.training.run import Epoch

    trial, validation = job["trial"], ray.get(job["validation"])
    context = ray.train.get_context()
    is_chief = context.get_world_rank() == 0

    def streamed(epoch: int) -> Iterator[Examples]:
        size = max(1, trial.train.batch_size // context.get_world_size())
        batches = ray.train.get_dataset_shard("train").iter_batches(
            batch_size=size,
            batch_format="pyarrow",
            local_shuffle_buffer_size=SHUFFLE_BUFFER_BATCHES * size,
            local_shuffle_seed=int(np.random.SeedSequence([trial.train.seed, epoch]).generate_state(1)[0]),
        )
        return (from_rows(batch, validation.widths) for batch in batches)

    def after_epoch(epoch: Epoch) -> None:
        if is_chief and not job["quiet"]:
            # Ray Train turns `print` into logging, which a job's log then shows twice.
            sys.stdout.write(f"{epoch.summary}\n")

    trial.run(ray.get(job["train"]) if "train" in job else streamed, validation, after_epoch, is_chief)


def _read_shard(batch: dict[str, Any], filesystem: fs.FileSystem) -> pa.Table:
    return pq.read_table(batch["path"][0], filesystem=filesystem)
