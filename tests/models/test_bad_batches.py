"""With the device lagging, a bad batch leaves the same weights in either mode."""

import logging
import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
import torch

from late_faults import lagging
from models.training import BAD_VALUE, MISTAKES, Classifier, batches, on_cuda, state_of
from models.two_ranks import WAYS
from support import served

pytestmark = pytest.mark.parametrize("mistake", MISTAKES)


@contextmanager
def noting(errors):
    try:
        yield
    except RuntimeError as error:
        errors.append(error.value)


def plain_loop(model, optimizer, data, errors, folder):
    scaler, log = torch.amp.GradScaler(growth_interval=2), logging.Logger("train")
    log.addHandler(logging.FileHandler(folder / "log"))
    for batch in map(on_cuda, data):
        with noting(errors):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.float16):
                loss = model(**batch)["loss"]
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
            log.info("loss %.3f", loss.detach())
    log.handlers[0].close()
    return {"loss_scale": torch.tensor(scaler.get_scale())}


def trainer(model, optimizer, data, errors, folder, skips=False):
    import transformers

    class InOrder(transformers.Trainer):
        def _get_train_sampler(self, *_):
            return torch.utils.data.SequentialSampler(data)

    class Skipping(InOrder):
        def training_step(self, *args, **kwargs):
            with noting(errors):
                return super().training_step(*args, **kwargs)
            return torch.zeros([]).cuda()

    settings = transformers.TrainingArguments(
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        save_steps=1,
        save_total_limit=1,
        logging_steps=1,
        disable_tqdm=True,
        remove_unused_columns=False,
    )
    settings._n_gpu = 1
    kind = Skipping if skips else InOrder
    job = kind(model, settings, lambda samples: samples[0], data, optimizers=(optimizer, None))
    with nullcontext() if skips else noting(errors):
        job.train()
    from safetensors.torch import load_file

    (checkpoint,) = folder.glob("checkpoint-*")
    return {f"saved {k}": v for k, v in load_file(checkpoint / "model.safetensors").items()}


def lightning_fit(model, optimizer, data, errors, folder):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            loss = self.model(**batch)["loss"]
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            return optimizer

    job = lightning.Trainer(
        accelerator="cuda",
        devices=1,
        max_epochs=1,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=lightning.pytorch.callbacks.ModelCheckpoint(folder, every_n_train_steps=1),
    )
    with noting(errors):
        job.fit(Module(), torch.utils.data.DataLoader(data, batch_size=None))
    (checkpoint,) = folder.glob("*.ckpt")
    return {f"saved {k}": v.cpu() for k, v in torch.load(checkpoint)["state_dict"].items()}


# Each with the number of steps that it takes: it skips the third batch, or stops there.
LOOPS = {
    "grad_scaler": (plain_loop, 4),
    "trainer": (trainer, 2),
    "trainer_that_skips": (lambda *args: trainer(*args, skips=True), 4),
    "lightning": (lightning_fit, 2),
}


def assert_same_and_whole(strict, deferred, steps, norm_takes_it):
    """In deferred mode a batch with a bad token goes on to the norm, which counts it."""
    counted = deferred["norm.num_batches_tracked"] - strict["norm.num_batches_tracked"]
    assert counted == norm_takes_it
    for name, value in strict.items():
        is_statistic = "running_" in name or "num_batches" in name
        assert torch.equal(deferred[name], value) or (norm_takes_it and is_statistic), name
    assert all(value.isfinite().all() for value in deferred.values())
    assert deferred["0.step"] == steps


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LOOPS)
def test_one_process(name, mistake, tmp_path):
    loop, steps = LOOPS[name]

    def run(mode):
        model, errors, folder = Classifier().cuda(), [], tmp_path / mode
        optimizer = torch.optim.AdamW(model.parameters(), 0.1)
        folder.mkdir()
        with served("aten::embedding", "surefoot::cross_entropy_backward"), lagging(mode):
            more = loop(model, optimizer, batches(mistake), errors, folder)
        assert errors == [BAD_VALUE]
        return state_of(model, optimizer) | more

    assert_same_and_whole(run("strict"), run("deferred"), steps, mistake == "ids")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder, tests = tmp_path_factory.mktemp("ranks"), Path(__file__).parents[1]
    path = os.pathsep.join([str(tests), *sys.path])
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": path}
    commands = [[sys.executable, "-m", "models.two_ranks", rank, folder] for rank in "01"]
    jobs = [subprocess.Popen(command, env=env) for command in commands]
    assert [job.wait(timeout=300) for job in jobs] == [0, 0]
    return [torch.load(folder / f"rank{rank}.pt") for rank in "01"]


@pytest.mark.parametrize("way", WAYS)
def test_two_ranks(way, mistake, ranks):
    retries = way == "ddp_retries"
    expected_errors = [] if retries else ["lost the other rank"], [BAD_VALUE]
    for results, expected in zip(ranks, expected_errors, strict=True):
        errors, states = zip(
            *(results[way, mistake, mode] for mode in ("strict", "deferred")), strict=True
        )
        assert errors == (expected, expected)
        assert_same_and_whole(
            *states, 5 if retries else 2, mistake == "ids" and expected == [BAD_VALUE]
        )
