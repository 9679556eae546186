"""Whatever the batch, its collate function and its other fields, no healthy sample is accused."""

import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, default_collate

import surefoot
from late_faults import enabled

DRAWS, CLASSES, PAD = 2000, 80, -100


def as_rows(labels, rng):
    """YOLO's: a class, then a box in pixels, which may hold the bad value too."""
    boxes = [[rng.choice([CLASSES, rng.uniform(0, 640)]) for _ in range(4)] for _ in labels]
    return torch.tensor([[label, *box] for label, box in zip(labels, boxes, strict=True)]).view(
        -1, 5
    )


# How many labels a sample has, and how it holds them.
TASKS = {
    "int": (lambda rng: 1, lambda labels, rng: labels[0]),
    "float": (lambda rng: 1, lambda labels, rng: torch.tensor(labels).float()),
    "numpy": (lambda rng: 3, lambda labels, rng: np.array(labels)),
    "mask": (lambda rng: 12, lambda labels, rng: torch.tensor(labels).view(3, 4).byte()),
    "tokens": (lambda rng: rng.randint(1, 9), lambda labels, rng: labels),
    "objects": (lambda rng: rng.randint(0, 4), lambda labels, rng: torch.tensor(labels).long()),
    "rows": (lambda rng: rng.randint(1, 3), as_rows),
}
RAGGED = {"tokens", "objects", "rows"}

DECOYS = {
    "idx": lambda n, rng: n,
    "image_id": lambda n, rng: torch.tensor([n]),
    "size": lambda n, rng: torch.tensor([n, rng.randrange(CLASSES)]),
    "area": lambda n, rng: torch.tensor([float(n), rng.random()]),
    "words": lambda n, rng: torch.tensor([rng.randrange(CLASSES), n, rng.randrange(CLASSES)]),
}


def tensors(samples):
    return [torch.atleast_1d(torch.as_tensor(each["labels"])) for each in samples]


def with_labels(samples, labels):
    others = [{key: each[key] for key in each if key != "labels"} for each in samples]
    return {**default_collate(others), "labels": labels}


def padded(samples, batch_first):
    parts = [part.long() if part.dtype == torch.uint8 else part for part in tensors(samples)]
    return with_labels(samples, pad_sequence(parts, batch_first, PAD))


def listed(samples):
    return [{key: torch.as_tensor(value) for key, value in each.items()} for each in samples]


LAYOUTS = {
    "default": default_collate,
    "padded": lambda samples: padded(samples, True),
    "time first": lambda samples: padded(samples, False),
    "joined": lambda samples: with_labels(samples, torch.cat(tensors(samples))),
    "list": listed,
    "object": lambda samples: SimpleNamespace(**padded(samples, True)),
}
ORDERS = {
    "kept": lambda samples: samples,
    "reversed": lambda samples: samples[::-1],
    "sorted": lambda samples: sorted(samples, key=lambda each: -len(tensors([each])[0])),
    "without the first": lambda samples: samples[1:],
}
USES = {
    "whole": lambda labels: labels,
    "masked": lambda labels: labels[labels != PAD],
    "shuffled": lambda labels: labels[torch.randperm(len(labels))],
    "computed": lambda labels: labels.where(labels == PAD, labels + 1),  # so no field holds it
}


class Program:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.task = rng.choice([*TASKS])
        self.layout = rng.choice([*LAYOUTS][self.task in RAGGED :])
        self.order, self.use = rng.choice([*ORDERS]), rng.choice([*USES])
        self.mode, self.device = rng.choice(["strict", "deferred"]), rng.choice(["cpu", "cuda"])
        self.decoys = rng.sample([*DECOYS], rng.randint(0, 3))
        size, count = rng.choice([2, 3, 4, 8, 16]), rng.randint(1, 3)
        indices = rng.sample(range(7000, 8000), size * count)
        self.batches = [indices[i : i + size] for i in range(0, len(indices), size)]
        self.guilty = rng.choice(self.batches[-1][self.order == "without the first" :])
        self.samples = {index: self.sample(index == self.guilty) for index in indices}

    def sample(self, is_guilty):
        rng, (count, hold) = self.rng, TASKS[self.task]
        labels = [rng.randrange(CLASSES - 1) for _ in range(max(count(rng), is_guilty))]
        if is_guilty:
            labels[rng.randrange(len(labels))] = CLASSES - (self.use == "computed")
        numbers = [CLASSES if rng.random() < 0.3 else rng.randrange(100) for _ in self.decoys]
        others = {key: DECOYS[key](n, rng) for key, n in zip(self.decoys, numbers, strict=True)}
        return {"image": torch.rand(2, 2), **others, "labels": hold(labels, rng)}

    def loader(self):
        def collate(samples):
            return LAYOUTS[self.layout](ORDERS[self.order](samples))

        is_stock = (self.layout, self.order) == ("default", "kept")
        collate_fn = default_collate if is_stock else collate
        return DataLoader(self.samples, batch_sampler=self.batches, collate_fn=collate_fn)

    def step(self, batch):
        if self.layout == "list":
            labels = torch.cat(tensors(batch))
        else:
            labels = batch.labels if self.layout == "object" else batch["labels"]
        labels = labels[..., 0] if self.task == "rows" else labels
        labels = USES[self.use](labels.long().flatten()).to(self.device)
        F.nll_loss(torch.zeros(len(labels), CLASSES).to(self.device), labels)

    def found(self):
        with enabled(self.mode), pytest.raises(surefoot.BoundsError) as caught:
            finished = DataLoader([{"labels": n} for n in (7, CLASSES, 9, CLASSES)], 2)
            list(finished)
            for batch in self.loader():
                self.step(batch)
                surefoot.check()  # as the backward pass would
        return str(caught.value).partition("found: ")[2]


def test_no_draw_accuses_a_healthy_sample_and_nearly_all_name_the_guilty_one(record_property):
    named, possible = 0, 0
    for seed in range(DRAWS):
        found = (program := Program(seed)).found()
        claims = re.findall(r"dataset ind\w+ (\d+(?:, \d+)*)", found)
        assert all(str(program.guilty) in each.split(", ") for each in claims), (seed, found)
        possible += program.use != "computed"
        named += program.use != "computed" and claims == [str(program.guilty)]
    record_property("named", f"{named} of {possible}")
    assert named >= 0.95 * possible
