"""Slow or stuck Ray Train and Ray Tune runs, and their healthy twins."""

import itertools
import time

import ray
import ray.train
import scene
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer


def fit(loop, workers=2, cpus=1, failures=0, datasets=None):
    DataParallelTrainer(
        loop,
        train_loop_config={"marker": scene.marker()},
        scaling_config=ray.train.ScalingConfig(num_workers=workers, resources_per_worker={"CPU": cpus}),
        run_config=ray.train.RunConfig(
            name=scene.marker().stem, failure_config=ray.train.FailureConfig(max_failures=failures)
        ),
        datasets=datasets,
    ).fit()


def load_shard():
    time.sleep(3600)


def steps(config, synchronize, stuck_rank=None):
    for step in itertools.count():
        time.sleep(1)
        if step == 2:
            config["marker"].touch()
            if ray.train.get_context().get_world_rank() == stuck_rank:
                load_shard()
        synchronize({"step": step})


def stuck_in_report():
    fit(lambda config: steps(config, ray.train.report, stuck_rank=2), workers=3)


def stuck_in_barrier():
    from ray.train.collective import barrier

    fit(lambda config: steps(config, lambda _: barrier(), stuck_rank=0))


def train_on(read_seconds, step_seconds):
    def augment(batch):
        time.sleep(read_seconds)
        return batch

    def loop(config):
        for step, _ in enumerate(ray.train.get_dataset_shard("train").iter_batches(batch_size=10)):
            config["marker"].touch()
            time.sleep(step_seconds)
            ray.train.report({"step": step})

    pool = ray.data.TaskPoolStrategy(size=1)
    dataset = ray.data.range(6000, override_num_blocks=600).map_batches(augment, batch_size=10, compute=pool)
    fit(loop, datasets={"train": dataset})


def waiting_for_data():
    train_on(read_seconds=1, step_seconds=0.05)


def steady_training():
    train_on(read_seconds=0.05, step_seconds=1)


def unplaceable_workers():
    scene.marker().touch()
    fit(load_shard, workers=4, cpus=8)


def restarting_workers():
    def loop(config):
        config["marker"].touch()
        raise FileNotFoundError("/data/shard-0.bin")

    fit(loop, workers=1, failures=-1)


@ray.remote
def evaluate():
    time.sleep(1)


def tune(trial, cpus=1):
    import ray.tune

    space = {"marker": str(scene.marker()), "rate": ray.tune.uniform(0, 1)}
    trainable = ray.tune.with_resources(trial, {"cpu": cpus})
    ray.tune.Tuner(trainable, param_space=space, tune_config=ray.tune.TuneConfig(num_samples=6)).fit()


def objective(config):
    import ray.tune

    open(config["marker"], "w").close()
    for step in range(40):
        time.sleep(1)
        ray.tune.report({"loss": config["rate"] / (step + 1)})


def steady_trials():
    tune(objective, cpus=1)


def oversized_trials():
    scene.marker().touch()
    tune(objective, cpus=64)


def nested_tasks():
    def search(config):
        open(config["marker"], "w").close()
        ray.get([evaluate.options(scheduling_strategy="DEFAULT").remote() for _ in range(3)])

    tune(search, cpus=2)


if __name__ == "__main__":
    ray.init()
    scene.run(globals())
