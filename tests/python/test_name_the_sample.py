"""An error names the sample, the module and the line that caused it, and no healthy one."""

import contextlib
import dataclasses
import gc
import json
import os
import re
import signal
import traceback
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, default_collate

import surefoot
from late_faults import cuda, enabled, fault
from support import run_python
from surefoot_simulator import lazy

INDICES = [7203, 7240, 7218, 7251]  # of one batch, in its order
GUILTY = 7218
CLASSES = 80  # so the label 80 is bad


def named(text):
    """The dataset indices in a message."""
    return set(map(int, re.findall(r"\b72\d\d\b", re.sub(r"pid\S* \d+", "", text))))


def accuses_nobody_else(text):
    """Candidates may be listed, on one line that has the guilty sample among them."""
    return all(GUILTY in indices for indices in map(named, text.splitlines()) if indices)


def loader_of(samples, collate=default_collate, indices=INDICES, **options):
    return DataLoader(
        dict(zip(indices, samples, strict=True)),
        batch_sampler=[indices],
        collate_fn=collate,
        **options,
    )


def classify(labels):
    return F.cross_entropy(torch.zeros(labels.numel(), CLASSES).cuda(), labels.cuda().flatten())


def bad_label(loader, labels_of, mode="strict"):
    """The message of a pass over the loader."""
    with enabled(mode), fault(CLASSES) as caught, lazy():
        for batch in loader:
            classify(labels_of(batch))
        surefoot.check()
    return str(caught.value)


# Detection: each sample has its own number of objects


def scene(labels, **more):
    return torch.zeros(3, 4, 4), {
        "labels": torch.tensor(labels, dtype=torch.int64),
        "boxes": torch.rand(len(labels), 4),
        **more,
    }


def images_and_targets(samples):
    return torch.stack([image for image, _ in samples]), [target for _, target in samples]


def joined_labels(batch):
    return torch.cat([target["labels"] for target in batch[1]])


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize(
    "labels", [[80], [5, 80], [80, 5, 6, 7]], ids=["one", "two", "as_many_as_the_batch_has_samples"]
)
def test_a_list_of_targets_names_the_sample(labels, mode):
    loader = loader_of([scene([1, 2]), scene([]), scene(labels), scene([3])], images_and_targets)
    message = bad_label(loader, joined_labels, mode)
    assert named(message) == {GUILTY} and "labels" in message, message


def test_a_list_of_targets_from_a_worker_names_the_sample():
    loader = loader_of(
        [scene([1]), scene([2]), scene([5, 80, 6, 7]), scene([3])],
        images_and_targets,
        num_workers=1,
    )
    assert named(bad_label(loader, joined_labels)) == {GUILTY}


def test_the_last_of_many_targets_is_searched():
    samples = [
        scene([1, 2], area=torch.ones(2), iscrowd=torch.zeros(2).long(), size=torch.tensor([4, 4]))
    ] * 63
    loader = loader_of([*samples, scene([3, 80])], images_and_targets, [*range(7219, 7282), GUILTY])
    assert named(bad_label(loader, joined_labels)) == {GUILTY}


def test_a_collate_function_that_drops_a_sample_does_not_shift_the_blame():
    def without_empty(samples):
        return images_and_targets([sample for sample in samples if len(sample[1]["labels"])])

    loader = loader_of([scene([]), scene([2]), scene([80, 5, 6, 7]), scene([3])], without_empty)
    message = bad_label(loader, joined_labels)
    assert accuses_nobody_else(message), message


# Another field, or another loader, holds the same number


@pytest.mark.parametrize(("field", "row"), [("image_id", 3), ("idx", 0), ("lengths", 1)])
def test_a_bookkeeping_field_is_not_blamed(field, row):
    """Without its padding the bad label stands at position 3."""
    padded = torch.tensor([[1, -1, -1], [2, -1, -1], [3, 80, -1], [4, 5, -1]])
    loader = loader_of(
        [{field: 80 if i == row else i, "labels": labels} for i, labels in enumerate(padded)]
    )
    message = bad_label(loader, lambda batch: batch["labels"][batch["labels"] >= 0])
    assert named(message) == {GUILTY} and f'"{field}"' not in message, message


def test_an_image_id_in_a_list_of_targets_is_not_blamed():
    labels, ids = [[1], [2], [5, 80], [3]], [80, 81, 82, 83]
    loader = loader_of(
        [scene(each, image_id=torch.tensor([i])) for each, i in zip(labels, ids, strict=True)],
        images_and_targets,
    )
    message = bad_label(loader, joined_labels)
    assert named(message) == {GUILTY} and "image_id" not in message, message


def test_a_bookkeeping_field_is_not_blamed_for_a_label_that_the_program_computed():
    loader = loader_of(
        [{"image_id": i, "label": label} for i, label in [(80, 1), (81, 2), (82, 79), (83, 3)]]
    )
    message = bad_label(loader, lambda batch: batch["label"] + 1)
    assert named(message) <= {GUILTY}, message


@pytest.mark.parametrize("field", ["idx", "image_id"])
def test_a_field_that_is_the_index_is_named_whatever_it_is_called(field):
    loader = loader_of([{field: value} for value in (1, 2, 80, 3)])
    assert named(bad_label(loader, lambda batch: batch[field])) == {GUILTY}


def finished_loader():
    """Of another task, in which 80 is a good value."""
    loader = loader_of([7, 8, 80, 9], indices=[7290, 7291, 7292, 7293])
    for words in loader:
        F.embedding(words.cuda(), torch.ones(500, 2).cuda())
    return loader


@pytest.mark.parametrize("is_detection", [False, True])
def test_a_finished_loader_is_not_blamed_for_another_loaders_batch(is_detection):
    scenes = [scene([1]), scene([2]), scene([80]), scene([3])]
    loader = loader_of(scenes, images_and_targets if is_detection else default_collate)
    with enabled(), fault(CLASSES, kind=surefoot.BoundsError) as caught:
        _kept = finished_loader()
        for batch in loader:
            classify(joined_labels(batch) if is_detection else batch[1]["labels"])
    assert named(str(caught.value)) == {GUILTY}, caught.value


def test_a_finished_loader_is_not_blamed_for_an_index_from_no_loader():
    with enabled(), fault(CLASSES, kind=surefoot.BoundsError) as caught:
        _kept = finished_loader()
        classify(torch.tensor([1, 2, 80, 3, 4]))
    assert not named(str(caught.value)), caught.value


def test_a_late_error_still_names_a_sample_of_the_loader_that_has_just_finished():
    assert named(bad_label(loader_of([1, 2, 80, 3]), lambda labels: labels, "deferred")) == {GUILTY}


# Batches that are objects, and labels that are floats


class Plain:
    def __init__(self, labels):
        self.labels = labels


@dataclasses.dataclass
class Record:
    labels: torch.Tensor


class Container:
    """As mmcv's DataContainer, it keeps its tensor in a private attribute."""

    def __init__(self, labels):
        self._labels = labels

    @property
    def labels(self):
        return self._labels


class WithShape(Plain):
    @property
    def shape(self):
        return self.labels.shape


class Slots:
    __slots__ = ("labels",)


class InheritedSlots(Slots):
    __slots__ = ("weights",)
    __init__ = Plain.__init__


@pytest.mark.parametrize("kind", [Plain, Record, Container, WithShape, InheritedSlots])
def test_a_batch_that_is_an_object_names_the_sample(kind):
    loader = loader_of([1, 2, 80, 3], lambda samples: kind(default_collate(samples)))
    message = bad_label(loader, lambda batch: batch.labels)
    assert named(message) == {GUILTY} and "labels" in message, message


def test_a_float_label_that_the_program_casts_names_the_sample():
    loader = loader_of([{"cls": torch.tensor([label])} for label in (1.0, 2.0, 80.0, 3.0)])
    message = bad_label(loader, lambda batch: batch["cls"].long())
    assert named(message) == {GUILTY} and '"cls"' in message, message


def objects(*labels, x=0.5):
    """YOLO's rows: class, x, y, width, height."""
    return torch.tensor([[label, x, 0.5, 0.1, 0.1] for label in labels])


def test_a_class_column_names_the_sample_and_a_box_at_80_pixels_does_not():
    loader = loader_of([objects(1, 2, x=80), objects(3, 4), objects(5, 80), objects(6, 7)])
    assert named(bad_label(loader, lambda targets: targets[..., 0].long())) == {GUILTY}


def test_a_class_column_of_joined_targets_leads_to_the_sample():
    def numbered_and_joined(samples):
        return torch.cat([F.pad(rows, (1, 0), value=number) for number, rows in enumerate(samples)])

    loader = loader_of(
        [objects(1), objects(2, 3, 4), objects(5, 80), objects(6)], numbered_and_joined
    )
    message = bad_label(loader, lambda targets: targets[:, 1].long())
    assert GUILTY in named(message) and accuses_nobody_else(message), message


def test_a_box_at_80_pixels_is_not_blamed_for_an_integer_label():
    samples = [
        {"box": torch.tensor([x, 0.0]), "label": label}
        for x, label in [(1.0, 1), (80.0, 2), (1.0, 80), (1.0, 3)]
    ]
    assert named(bad_label(loader_of(samples), lambda batch: batch["label"])) == {GUILTY}


# A sample that cannot be loaded

PROGRAM = """
    import json, multiprocessing, os, resource, signal, time
    from torch.utils.data import DataLoader, Dataset, Subset
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    in_step, hoard = multiprocessing.Event(), []

    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

    class Frames(Dataset):
        def __len__(self):
            return 7300

        def __getitem__(self, index):
            if index == 7201:
                {earlier}
            if index == 7218:
                {ending}
            return index

    order = [7201, 7202, 7204, 7205, 7206, 7207, 7203, 7240, 7218, 7251, 7260, 7261]
    try:
        for batch in DataLoader({source}, batch_size=3, num_workers={workers}, collate_fn=list):
            {step}
    except Exception as error:
        text = "\\n".join([str(error), *getattr(error, "__notes__", [])])
        print(json.dumps([type(error).__name__, text]))
"""
SOURCES = {"sampler": "Frames(), sampler=order", "subset": "Subset(Frames(), order)"}
STOCKS_LINE = (
    r"DataLoader worker \(pid(\(s\))? \d+\) (exited unexpectedly|is killed by signal: [\w ]+\. ?)"
)


def loading(ending, source="sampler", workers=2, earlier="pass", step="pass"):
    """The error's type, its message, and the lines that were printed before."""
    program = PROGRAM.format(
        ending=ending, source=SOURCES[source], workers=workers, earlier=earlier, step=step
    )
    done = run_python(program, env=os.environ | {"SUREFOOT": "strict"})
    assert done.stdout, done.stderr
    *printed, last = done.stdout.splitlines()
    return *json.loads(last), printed


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV], ids=lambda number: number.name)
def test_a_dead_worker_names_the_sample_that_it_was_loading(number, source):
    kind, message, _ = loading(f"os.kill(os.getpid(), signal.{number.name})", source)
    assert kind == "RuntimeError" and re.fullmatch(STOCKS_LINE, message.splitlines()[0]), message
    assert named(message) == {GUILTY}, message


def test_a_worker_that_dies_during_the_training_step_names_the_sample():
    """Torch raises this one from a signal handler, wherever the program happens to be."""
    ending = "in_step.wait(); time.sleep(0.5); os.kill(os.getpid(), signal.SIGKILL)"
    kind, message, _ = loading(ending, step="in_step.set(); time.sleep(30)", workers=3)
    assert kind == "RuntimeError" and "is killed by signal" in message.splitlines()[0], message
    assert named(message) == {GUILTY}, message


def test_a_killed_worker_gives_its_last_known_resident_memory():
    """The worker grew by 1 GiB a batch earlier, and a second before it died."""
    ending = "print(resident(), flush=True); os.kill(os.getpid(), signal.SIGKILL)"
    _, message, printed = loading(
        ending, workers=1, earlier="hoard.append(b'x' * 2**30); time.sleep(1)"
    )
    units = {"MB": 1e6, "MiB": 2**20, "GB": 1e9, "GiB": 2**30}
    sizes = [
        float(n.replace(",", "")) * units[unit]
        for n, unit in re.findall(r"(\d[\d,.]*) ?([MG]i?B)", message)
    ]
    assert any(size == pytest.approx(int(printed[0]), rel=0.15) for size in sizes), (
        printed,
        message,
    )


@pytest.mark.parametrize(
    ("workers", "source"), [(0, "sampler"), (0, "subset"), (2, "sampler"), (2, "subset")]
)
def test_a_getitem_that_raises_names_the_sample(workers, source):
    kind, message, _ = loading("raise ValueError('the image is truncated')", source, workers)
    first = (
        "Caught ValueError in DataLoader worker process 0." if workers else "the image is truncated"
    )
    assert (kind, message.splitlines()[0]) == (
        "ValueError",
        first,
    ) and "the image is truncated" in message
    assert named(message) == {GUILTY}, message


def test_a_missing_file_names_the_sample_and_keeps_its_attributes(tmp_path):
    class Files:
        def __getitem__(self, index):
            return (tmp_path / "gone.jpg").read_bytes() if index == GUILTY else b""

    with enabled(), pytest.raises(FileNotFoundError) as caught:
        list(DataLoader(Files(), batch_sampler=[INDICES]))
    assert (caught.value.errno, caught.value.filename) == (2, str(tmp_path / "gone.jpg"))
    assert GUILTY in named("".join(traceback.format_exception_only(caught.value)))


# A field whose type differs between samples

PAIR = torch.tensor([1, 2])


def collating(usual, odd, **options):
    samples = [
        {"image": torch.ones(2), "target": odd if index == GUILTY else usual} for index in INDICES
    ]
    with enabled(), pytest.raises((RuntimeError, TypeError, AttributeError)) as caught:
        list(loader_of(samples, **options))
    return str(caught.value)


def says_of_the_guilty_alone(message, fact):
    return any(
        named(line) == {GUILTY} and re.search(rf"\b{fact}\b", line) for line in message.splitlines()
    )


@pytest.mark.parametrize(
    ("usual", "odd", "workers", "fact"),
    [
        pytest.param(PAIR, PAIR.float(), 1, "float32", id="floats_among_int64"),
        pytest.param(PAIR, torch.tensor([]), 0, "float32", id="an_empty_tensor_among_int64"),
        pytest.param(torch.tensor(0.5), 1, 0, "int", id="an_int_among_float_tensors"),
        pytest.param(torch.tensor(0.5), 1, 1, "int", id="an_int_among_float_tensors_in_a_worker"),
    ],
)
def test_a_field_of_two_types_names_the_field_and_the_odd_sample(usual, odd, workers, fact):
    message = collating(usual, odd, num_workers=workers)
    assert (
        '"target"' in message
        and '"image"' not in message
        and says_of_the_guilty_alone(message, fact)
    ), message


def test_an_integer_tensor_that_leads_a_batch_of_floats_is_the_odd_one():
    samples = [
        {"score": torch.tensor(0 if index == GUILTY else 0.5)} for index in (GUILTY, 7203, 7240)
    ]
    with (
        enabled(),
        pytest.raises(TypeError, match=r"^Caught TypeError in DataLoader worker") as caught,
    ):
        list(loader_of(samples, indices=[GUILTY, 7203, 7240], num_workers=1))
    assert '"score"' in str(caught.value) and says_of_the_guilty_alone(
        str(caught.value), "int64"
    ), caught.value


def test_a_field_of_two_types_that_stock_promotes_is_still_promoted():
    with enabled():
        (batch,) = loader_of([PAIR, PAIR, PAIR.float(), PAIR])
    assert batch.dtype == torch.float32 and batch.tolist() == [[1, 2]] * 4


# The module and the line


class Towers(nn.Module):
    """Every table is reached from the same line."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleDict(
            {"user": nn.Embedding(20, 2), "item": nn.Embedding(10, 2), "shop": nn.Embedding(20, 2)}
        )

    def forward(self, ids):
        return sum(table(ids) for table in self.tables.values())


@pytest.mark.parametrize("lags", [False, True])
def test_a_late_error_names_the_module(lags):
    """A device that keeps up has the error raised inside the next table."""
    model, ids = nn.Sequential(Towers()).cuda(), cuda([1, 10])
    with (
        enabled("deferred"),
        fault(10, "in module 0.tables.item", "Embedding") as caught,
        lazy() if lags else contextlib.nullcontext(),
    ):
        model(ids).sum().backward()
    assert "tables.shop" not in str(caught.value) and "tables.user" not in str(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda x, bad: x[bad], id="index"),
        pytest.param(lambda x, bad: F.embedding(bad, x), id="embedding"),
        pytest.param(lambda x, bad: x.cpu().index_select(0, bad.cpu()), id="on_the_cpu"),
    ],
)
def test_the_traceback_of_a_strict_error_ends_at_my_line(call):
    with enabled(), fault(9, kind=surefoot.BoundsError) as caught:
        call(torch.ones(4, 2).cuda(), cuda([9]))
    frames = [
        (frame.filename, frame.lineno) for frame in traceback.extract_tb(caught.value.__traceback__)
    ]
    outside_torch = [
        frame
        for frame in frames
        if not frame[0].startswith(os.path.dirname(torch.__file__) + os.sep)
    ]
    assert outside_torch[-1] == (call.__code__.co_filename, call.__code__.co_firstlineno)


def test_a_late_error_names_a_module_at_any_depth_and_keeps_none_alive():
    model = nn.Embedding(10, 2).cuda()
    for _ in range(6):
        model = nn.Sequential(nn.Identity(), model)
    with enabled("deferred"), lazy():
        with fault("in module 1.1.1.1.1.1 (Embedding)"):
            model(cuda([10])), surefoot.check()
        watcher = weakref.ref(model)
        model(cuda([10]))
        del model
        gc.collect()
        assert watcher() is None
        others = [nn.Sequential(nn.Identity()) for _ in range(20)]  # some at the same addresses
        with fault(10) as caught:
            [other(0) for other in others]
            surefoot.check()
    assert "in module" not in str(caught.value)
