"""When a foreign kernel kills the CUDA context, strict mode says which call was running.

A foreign call is an autograd.Function's forward or backward, a custom op, or a Triton launch. The
device lags, so the error surfaces at a later, innocent line. Each program has a process of its own.
"""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

import surefoot

EXTENSION = """
import torch

def stray_write(x):  # this view's bounds are not checked
    torch.ops.aten._reshape_alias(x.detach().clone(), [2], [2**40]).fill_(1)

def failed_assert(x):
    past_surefoot = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
    torch.ops.aten._assert_async.default.redispatch(past_surefoot, x.new_zeros(()))

def harmless(x):
    pass

class Deform(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, in_forward=harmless, in_backward=harmless):
        ctx.in_backward = in_backward
        in_forward(x)
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        ctx.in_backward(grad)
        return grad * 2, None, None

class Sharpen(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 3

    @staticmethod
    def backward(ctx, grad):
        return grad * 3

@torch.library.custom_op("demo::voxelize", mutates_args=())
def voxelize(x: torch.Tensor, strays: bool) -> torch.Tensor:
    (stray_write if strays else harmless)(x)
    return x + 1

@torch.library.custom_op("demo::soften", mutates_args=())
def soften(x: torch.Tensor) -> torch.Tensor:
    return x / 2

x, ids = torch.ones(8).cuda().requires_grad_(), torch.tensor([1, 2]).cuda()
table, near, far = torch.ones(8).cuda(), torch.tensor([1]).cuda(), torch.tensor([2**40]).cuda()

def innocent_calls():
    return Sharpen.apply(x), soften(table)
"""

KERNELS = """
import torch, triton, triton.language as tl

@triton.jit
def splat_points(out, where):
    tl.store(out + tl.load(where), 5.0)

@triton.jit
def brighten(out):
    tl.store(out, tl.load(out) + 1)

@triton.jit
def in_fours(features):  # it takes the alignment for granted
    at = tl.multiple_of(features + tl.arange(0, 128), 16)
    tl.store(at, tl.load(at) * 2)

@torch.library.custom_op("demo::pool_clouds", mutates_args=["features"])
def pool_clouds(clouds: torch.Tensor, features: torch.Tensor, weight: torch.Tensor) -> None:
    in_fours[(1,)](features, num_warps=1)
"""

INNOCENT = ["Sharpen", "soften", "brighten"]
# A traceback, torch's advice, and the simulator's own account of the fault.
NOT_SUREFOOTS = re.compile(
    r'^Traceback \(most recent call last\):\n|^  File ".*\n(    .*\n)*'
    r"|^(torch\.Accelerator|Runtime)Error: CUDA error.*\n"
    r"|^(surefoot simulator:|Search for `cuda|CUDA kernel errors might"
    r"|For debugging consider|Compile with `TORCH).*\n|^\n",
    re.MULTILINE,
)


def execute(folder, source, mode="strict"):
    for name, text in {
        "extension.py": EXTENSION,
        "kernels.py": KERNELS,
        "train.py": source,
    }.items():
        (folder / name).write_text(text)
    env = os.environ | {"SUREFOOT": mode}
    return subprocess.run(
        [sys.executable, "train.py"],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=200,
    )


def report_of(folder, body, setup="", ending="table[ids]"):
    """What Surefoot printed, once checked, and a pattern for the lines that end in `# guilty`."""
    lagging = "\n".join(
        [
            "table[ids]",
            "innocent_calls()",
            textwrap.dedent(body),
            "innocent_calls()",
            textwrap.dedent(ending),
        ]
    )
    head = [
        "from extension import *",
        "from surefoot_simulator import lazy",
        textwrap.dedent(setup),
        "with lazy():",
    ]
    source = "\n".join([*head, textwrap.indent(lagging, "    ")])
    done = execute(folder, source)
    report = NOT_SUREFOOTS.sub("", done.stderr)
    assert done.returncode > 0 and "CUDA error" in done.stderr, done.stderr
    assert len(report.splitlines()) <= 15 and "Exception ignored" not in report, report
    assert (
        f'File "{os.path.dirname(surefoot.__file__)}' not in done.stderr
        and "libsurefoot" not in done.stderr
    ), done.stderr
    assert not [name for name in INNOCENT if name in report], report
    guilty = [
        str(number)
        for number, line in enumerate(source.splitlines(), 1)
        if line.endswith("# guilty")
    ]
    return report, rf"train\.py:({'|'.join(guilty)})\b"


@pytest.mark.parametrize("mistake", ["stray_write", "failed_assert"])
def test_the_forward_of_a_function_is_named(mistake, tmp_path):
    report, line = report_of(tmp_path, f"Deform.apply(x, {mistake})  # guilty")
    assert "Deform" in report and "DeformBackward" not in report and re.search(line, report), report


def test_the_backward_of_a_function_is_named(tmp_path):
    """Either line will do: the one that made the node, or the one that started the pass."""
    body = """
        y = Sharpen.apply(x)
        y = Deform.apply(y, harmless, stray_write)  # guilty
        y = Sharpen.apply(y)
        y.sum().backward()  # guilty
    """
    report, line = report_of(tmp_path, body)
    assert "Deform" in report and "backward" in report.lower() and re.search(line, report), report


def test_a_custom_op_is_named(tmp_path):
    report, line = report_of(tmp_path, "voxelize(table, True)  # guilty")
    assert "voxelize" in report and re.search(line, report), report


def test_a_triton_kernel_is_named(tmp_path):
    setup = "from kernels import *; splat_points[(1,)](table, near); brighten[(1,)](table)"
    body = """
        brighten[(1,)](table)
        splat_points[(1,)](table, far)  # guilty
        brighten[(1,)](table)
    """
    report, line = report_of(tmp_path, body, setup)
    assert "splat_points" in report and re.search(line, report), report


def test_a_function_that_launches_a_triton_kernel_is_named(tmp_path):
    setup = """
        from kernels import *
        splat_points[(1,)](table, near)
        def launch(_): splat_points[(1,)](table, far)
    """
    report, line = report_of(tmp_path, "Deform.apply(x, launch)  # guilty", setup)
    assert "Deform" in report and re.search(line, report), report


def test_of_several_calls_of_one_op_only_the_guilty_line_is_given(tmp_path):
    body = """
        torch.ops.demo.voxelize(table, False)
        torch.ops.demo.voxelize(table, True)  # guilty
        torch.ops.demo.voxelize(table, False)
    """
    report, line = report_of(tmp_path, body)
    assert "voxelize" in report and (found := re.search(line, report)), report
    assert not any(re.search(rf"train\.py:{int(found[1]) + step}\b", report) for step in (-1, 1)), (
        report
    )


@pytest.mark.parametrize("ending", ["table.sum().item()", "torch.cuda.synchronize()"])
def test_the_call_is_named_when_no_lookup_follows(ending, tmp_path):
    report, line = report_of(tmp_path, "Deform.apply(x, stray_write)  # guilty", ending=ending)
    assert "Deform" in report and re.search(line, report), report


def test_a_loop_that_skips_failed_batches_gets_one_report(tmp_path):
    ending = """
        for _ in range(3):
            try:
                table[ids]
            except RuntimeError:
                pass
        table[ids]
    """
    report, line = report_of(tmp_path, "Deform.apply(x, stray_write)  # guilty", ending=ending)
    assert len(re.findall(line, report)) == 1, report


def test_a_misaligned_address_lists_the_arguments_and_says_which_is_not_aligned(tmp_path):
    """As MinkowskiEngine's instance norm does, with more than one cloud in the batch."""
    setup = """
        from kernels import *
        clouds = torch.zeros(37, dtype=torch.int32).cuda()
        weight = torch.ones(1, 5, dtype=torch.float64).cuda()
        features = torch.ones(3 + 37 * 4).cuda()[3:].view(37, 4)
        in_fours.warmup(features, grid=(1,), num_warps=1)
    """
    report, line = report_of(tmp_path, "pool_clouds(clouds, features, weight)  # guilty", setup)
    assert "pool_clouds" in report and re.search(line, report) and "16" in report, report
    for dtype, shape in [("int32", "[37]"), ("float32", "[37, 4]"), ("float64", "[1, 5]")]:
        assert any(dtype in each and shape in each for each in report.splitlines()), report
    # A remark is about the last argument before it on its line, or else the first after it.
    arguments, blamed = r"\b(?:clouds|features|weight)\b|\[37\]|\[37, 4\]|\[1, 5\]", set()
    for each in report.splitlines():
        for remark in re.finditer(r"not (16-byte )?aligned|(mis|un)aligned(?! address)", each):
            blamed.update(
                re.findall(arguments, each[: remark.start()])[-1:]
                or re.findall(arguments, each)[:1]
            )
    assert blamed and blamed <= {"features", "[37, 4]"}, report


@pytest.mark.parametrize("mistake", ["stray_write", "failed_assert"])
def test_no_call_is_blamed_for_a_stock_op_between_two_calls(mistake, tmp_path):
    report, _ = report_of(tmp_path, f"Deform.apply(x)\n{mistake}(x)\nvoxelize(table, False)")
    assert "Deform" not in report and "voxelize" not in report, report


def test_a_correct_program_gains_no_wait_and_gives_the_same_values(tmp_path):
    source = textwrap.dedent("""
        import json
        from extension import *
        from kernels import *
        from surefoot_simulator import counting, lazy

        def step():
            Sharpen.apply(Deform.apply(x)).sum().backward()
            splat_points[(1,)](table, near)
            brighten[(1,)](table)
            return soften(voxelize(table, False))

        step()
        with lazy(), counting() as report:
            results = [step() for _ in range(50)]
        print(json.dumps([report.host_waits, x.grad.tolist(), torch.stack(results).tolist()]))
    """)
    stock, strict = (execute(tmp_path, source, mode) for mode in ("off", "strict"))
    assert (stock.returncode, strict.returncode, strict.stderr) == (0, 0, stock.stderr), (
        strict.stderr
    )
    assert json.loads(strict.stdout) == json.loads(stock.stdout)
