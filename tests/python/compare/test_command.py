"""`surefoot compare`, on whole programs."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap

import pytest

import surefoot_simulator
from support import assert_mentions
from surefoot._cli.compare.records import Agreement, Report, Row
from surefoot._cli.compare.table import MAX_SITES, render

PREAMBLE = "import os, sys, torch, torch.nn.functional as F, surefoot, surefoot_simulator\n"
RIGHT = Agreement.SAME, Agreement.CLOSE, Agreement.STOCK_OFF
COMMAND = [sys.executable, "-m", "surefoot"]


class Program:
    def __init__(self, folder, source):
        self.folder, self.source = folder, PREAMBLE + textwrap.dedent(source)
        (folder / "job.py").write_text(self.source)

    def site(self, mark):
        lines = enumerate(self.source.splitlines(), 1)
        return next(f"job.py:{n}" for n, text in lines if text.endswith(f"# {mark}"))

    def launch(self, *words, **variables):
        options = {"capture_output": True, "text": True, "timeout": 300, "cwd": self.folder}
        return subprocess.run([*COMMAND, *words], env=os.environ | variables, **options)

    def compare(self, *options, program=("job.py",), **variables):
        result = self.launch("compare", "--json", "out.json", *options, *program, **variables)
        print(result.stderr)
        return result

    def reports(self, name="out.json"):
        return json.loads((self.folder / name).read_text())["processes"]

    def at(self, mark, kind="rows"):
        (report,) = self.reports()
        return [each for each in report[kind] if each["site"] == self.site(mark)]


def test_a_fused_loss_is_compared_with_its_gradient_and_upsampling_is_not_accused(tmp_path):
    job = Program(
        tmp_path,
        """
        torch.manual_seed(0)
        x, labels = torch.randn(1, 4, 3, 300).cuda().requires_grad_(), torch.randint(4, [1, 1, 500])
        y = F.interpolate(x, scale_factor=1.3)  # nearest
        y = F.interpolate(y, (3, 1000), mode="bilinear")  # bilinear
        y = F.max_pool2d(y, 2)  # pool
        F.cross_entropy(y.detach(), labels.cuda())  # evaluated
        F.cross_entropy(y, labels.cuda()).backward()  # trained
        print(x.grad.tolist(), surefoot.stats())
        """,
    )
    result = job.compare()
    assert (result.returncode, result.stdout) == (0, job.launch("run", "job.py").stdout)
    for mark in "nearest", "bilinear", "pool":
        assert [row["is_backward"] for row in job.at(mark)] == [False, True]
        assert all(Agreement(row["agreement"]) in RIGHT for row in job.at(mark))
    (evaluated,), (trained,) = job.at("evaluated"), job.at("trained")
    assert Agreement(trained["agreement"]) is Agreement.CLOSE
    assert trained["stock_microseconds"] > 1.3 * evaluated["stock_microseconds"]


def test_the_program_gives_what_it_gives_under_run_and_each_call_is_counted(tmp_path):
    job = Program(
        tmp_path,
        """
        import random
        random.seed(0), torch.manual_seed(0)
        table, counts = torch.nn.Embedding(9, 4).cuda(), torch.zeros(9).cuda()
        optimizer = torch.optim.SGD(table.parameters(), 0.1)
        for length in 4, 4, 6:
            ids = torch.randint(9, [length], device="cuda")
            counts.index_add_(0, ids, torch.ones(length).cuda())  # in place
            with torch.autocast("cuda"):
                x = table(ids)  # lookup
                x = torch.cat([F.dropout(x), x], 1)  # join
            x.mean(1).square().sum().backward()
            optimizer.step()
        print(table.weight.tolist(), counts.tolist(), counts._version, surefoot.stats())
        print(random.random(), torch.rand(1).item(), torch.rand(1, device="cuda").item(), sys.argv)
        sys.exit(7)
        """,
    )
    result, plain = job.compare(program=["job.py", "-x"]), job.launch("run", "job.py", "-x")
    assert (result.returncode, result.stdout) == (7, plain.stdout) and plain.stdout

    calls = {(row["op"], row["is_backward"], row["calls"]) for row in job.at("lookup")}
    ops = ("aten::embedding", False), ("aten::embedding_dense_backward", True)
    assert calls == {(*op, count) for op in ops for count in (2, 1)}
    (report,) = job.reports()
    assert (report["signatures"], report["strict_waits"], report["skipped"]) == (8, 9, [])
    assert all(row["stock_microseconds"] * row["surefoot_microseconds"] for row in report["rows"])
    assert report["method"] == ("estimated" if surefoot_simulator.active() else "timed")
    assert report["method"] in result.stderr and "9 waits" in result.stderr
    assert re.search(rf"{job.site('join')} +cat +3 .* same bits", result.stderr)
    assert re.search(r"total +12 ", result.stderr) and "Deterministic" not in result.stderr


def test_trials_are_hidden_from_modes_transforms_and_threads(tmp_path):
    job = Program(
        tmp_path,
        """
        from torch.utils._python_dispatch import TorchDispatchMode
        surefoot_simulator.install_library_fallbacks()
        class Printing(TorchDispatchMode):
            def __torch_dispatch__(self, op, types, args=(), kwargs=None):
                print(op)
                return op(*args, **(kwargs or {}))  # mode
        x, ids = torch.arange(12.0).view(4, 3).cuda(), torch.tensor([[3, 0], [1, 1]]).cuda()
        with Printing():
            x.take(ids)
        with torch.inference_mode(), torch.device("cuda"):
            print(F.one_hot(ids, 4))  # inference
        def loss(x, ids):
            return x[ids].square().sum()  # transform
        print(torch.vmap(torch.func.grad(loss), in_dims=(None, 0))(x, ids))
        table = torch.nn.Embedding.from_pretrained(x)
        print(torch.nn.DataParallel(table, [0, torch.cuda.device_count() - 1])(ids))
        torch.cuda.set_sync_debug_mode("error")
        x.gather(0, ids)  # no waits
        """,
    )
    result, plain = job.compare(), job.launch("run", "job.py")
    assert (result.returncode, result.stdout) == (0, plain.stdout)
    assert all(map(job.at, ["mode", "inference", "transform", "no waits"]))
    assert not job.reports()[0]["skipped"]


def test_a_wrong_kernel_fails_the_run_and_a_wrong_stock_kernel_does_not(tmp_path):
    job = Program(
        tmp_path,
        """
        from surefoot._cli.compare import trial
        right = trial._run
        def planted(mode, call):
            results = right(mode, call)
            if (mode == "off") == (sys.argv[1] == "stock"):
                results[0][-1, -1] *= 1.001
            return results
        trial._run = planted
        F.avg_pool1d(torch.rand(3, 1, 8).cuda(), 2)  # pool
        """,
    )
    result = job.compare(program=["job.py", "ours"])
    assert result.returncode == 3 and job.at("pool")[0]["agreement"] == "SUREFOOT IS WRONG"
    assert_mentions(result.stderr, "float32[3, 1, 1, 8]", "SUREFOOT_STOCK=avg_pool2d", "at [2, 0")
    result = job.compare(program=["job.py", "stock"])
    assert result.returncode == 0 and job.at("pool")[0]["agreement"] == "stock is off"


def test_what_is_not_tried_is_listed_and_faults_stay_the_programs(tmp_path):
    job = Program(
        tmp_path,
        """
        x, index = torch.rand(5).cuda(), torch.tensor([[1], [5]]).cuda()
        with surefoot_simulator.lazy():
            try:
                for rows in index[1], index[0, None]:
                    x[rows]  # lookup
                surefoot.check()
            except RuntimeError as error:
                print(type(error).__name__, error.value)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            doubled = torch.cat([x, x])  # captured
        graph.replay()
        print(torch.equal(doubled[5:], x))
        torch.zeros(300_000).cuda().index_fill_(0, index[0], 1)  # large
        x.index_select(0, index[0].cpu())  # mixed
        torch.embedding_renorm_(x[:, None], index[0] - 2, 1, 2)  # negative
        x.gather(0, index[0])  # given back
        for n in range(1, 5):
            torch.cat([x[:n], x])  # many
        """,
    )
    limits = ["--mode", "deferred", "--max-mib", "1", "--max-signatures", "6"]
    result = job.compare(*limits, SUREFOOT_STOCK="gather")
    assert (result.returncode, result.stdout) == (0, "BoundsError 5\nTrue\n")
    reasons = {
        "lookup": "a bad index",
        "captured": "CUDA graph",
        "large": "--max-mib 1",
        "mixed": "devices",
        "negative": "negative index",
        "given back": "left to stock",
        "many": "--max-signatures 6",
    }
    for mark, reason in reasons.items():
        assert reason in job.at(mark, "skipped")[0]["reason"] and reason in result.stderr
    assert len(job.at("many")) == job.at("many", "skipped")[0]["calls"] == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_program_has_its_report(number, tmp_path):
    source = """
        import time
        torch.cat([torch.ones(2).cuda()] * 2)  # join
        print("ready", flush=True)
        time.sleep(200)
    """
    job, pipes = Program(tmp_path, source), dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, "compare", "job.py"],
        cwd=tmp_path,
        text=True,
        start_new_session=True,
        # A shell's background job, which pytest may be, inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        **pipes,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        printed = process.communicate(timeout=100)[1]
    assert process.returncode == 128 + number and re.search(f"{job.site('join')} +cat", printed)
    assert ("may be missing" in printed) == (number == signal.SIGTERM)


def test_each_rank_reports_for_itself(tmp_path):
    job = Program(tmp_path, 'torch.cat([torch.ones(2).cuda()] * (2 + int(os.environ["RANK"])))')
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = ["-m", "torch.distributed.run", *rendezvous, "--nproc-per-node=2", "job.py"]
    result = job.compare(program=torchrun)
    assert result.returncode == 0
    assert re.findall(r"surefoot compare, (.*):", result.stderr) == ["rank 0", "rank 1"]
    assert [each["rows"][0]["arguments"].count("float32") for each in job.reports()] == [2, 3]
    job.compare(RANK="5")
    assert job.reports("out.rank5.json")[0]["rank"] == 5


def test_a_file_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    result = Program(tmp_path, "print('ran')").launch("compare", "--json", "no/out.json", "job.py")
    assert (result.returncode, result.stdout) == (1, "") and "no/out.json" in result.stderr


def row(site, group, stock, ours, agreement=Agreement.SAME):
    return Row(site, f"aten::{group}", False, group, "stacking", "", agreement, "", stock, ours, 10)


def test_the_table_adds_up_and_names_only_the_ops_that_lose_in_all():
    rows = [row("a:1", "cat", 500, 100), row("a:2", "cat", 10, 20), row("a\n:3", "stack", 10, 30)]
    text = render(Report(1, None, "timed", "RTX 4090", True, rows=rows))
    assert re.search(r"total +30 +5.20 ms +1.50 ms +3.70 ms", text)
    assert "timed on RTX 4090" in text and "SUREFOOT_STOCK=stack" in text and r"a\n:3" in text


def test_a_long_table_is_cut_but_never_hides_a_disagreement():
    rows = [row(f"a:{n}", "cat", 9, 9) for n in range(MAX_SITES + 5)]
    rows.append(row("tiny:1", "cat", 1, 1, Agreement.WRONG))
    text = render(Report(1, None, "timed", "", True, rows=rows))
    assert "5 other sites" in text and re.search(r"tiny:1 .* WRONG", text)


def test_an_index_that_goes_bad_in_the_backward_pass_is_not_tried_on_stock(tmp_path):
    source = """
        x, rows = torch.rand(5).cuda().requires_grad_(), torch.tensor([1, 2]).cuda()
        loss = x.index_select(0, rows).sum()
        rows.data[1] = 10**9
        try:
            loss.backward()
        except surefoot.BoundsError as error:
            print(error.value, x.ge(0).all().item())
    """
    result = Program(tmp_path, source).compare()
    assert (result.returncode, result.stdout) == (0, f"{10**9} True\n")


def test_the_report_leads_with_the_share_of_the_program_and_owns_up_to_determinism(tmp_path):
    job = Program(
        tmp_path,
        """
        x, ids = torch.zeros(9, 64).cuda(), torch.randint(9, [500]).cuda()
        rows = x[ids]  # read
        torch.use_deterministic_algorithms(True)
        x.index_add_(0, ids, rows)  # sum
        for _ in range(100):
            x += 1
        """,
    )
    _, lead, remark, *_ = job.compare().stderr.strip().splitlines()
    (report,), (read,), (summed,) = job.reports(), job.at("read"), job.at("sum")
    ours, stock = (
        read[key] + summed[key] for key in ("surefoot_microseconds", "stock_microseconds")
    )
    assert f"{abs(stock - ours) / (report['program_microseconds'] + stock - ours):.1%}" in lead
    assert "Deterministic algorithms were on for 1 call." in remark
    assert summed["is_deterministic"] and not read["is_deterministic"]
    if surefoot_simulator.active():  # a hundred small launches, and none of the trials'
        assert 200 < report["program_microseconds"] - ours < 260
