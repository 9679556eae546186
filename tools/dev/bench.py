"""Runs the benchmark, and writes its tables and chart."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from .bench_chart import chart
from .bench_kernels import kernel_table
from .bench_results import Results
from .bench_tables import tables
from .shell import ROOT, output, say, step
from .workspace import Workspace

# They need the simulator, and each prints a table of its own.
SCRIPTS = ["bench/small_calls.py", "bench/training_step.py"]


def parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Compares Surefoot with stock CUDA.",
        epilog="Other flags, such as --scale=N and --samples=N, go to the benchmark itself.",
    )
    parser.add_argument("filter", nargs="?", help="a regular expression for family/workload")
    parser.add_argument("--docs", action="store_true", help="also refresh docs/performance.md")
    options, flags = parser.parse_known_args(arguments)
    if options.docs and (options.filter or flags):
        parser.error("the docs show the whole benchmark, so --docs takes no filter and no flags")
    return options, flags


def measure(workspace: Workspace, pattern: str, flags: list[str], report: Path) -> int:
    """Runs the benchmark, naming each workload as it finishes. Returns its exit status."""
    command = [str(workspace.folder / "bench/surefoot_bench"), *flags]
    command += [f"--benchmark_filter={pattern}", f"--benchmark_out={report}"]
    report.unlink(missing_ok=True)
    with subprocess.Popen(
        command, env=workspace.runtime(), stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout or []:
            if finished := re.match(r"(\w+/\w+(~\d+)?)/deferred", line):
                say(f"  {finished[1]}")
    return process.returncode


def write_up(workspace: Workspace, results: Results, with_scripts: bool) -> str:
    blocks = [tables(results)]
    if results.workloads or results.variants:
        blocks.append(kernel_table(workspace, results))
    if with_scripts:
        env = workspace.runtime()
        for script in SCRIPTS:
            with step(script):
                blocks.append(output([workspace.python, script], env) + "\n")
    return "\n".join(blocks)


def refresh_docs(results: Results, text: str) -> None:
    """Counts and times each have a section, so neither replaces the other."""
    page, method = ROOT / "docs/performance.md", results.method
    before, rest = page.read_text().split(f"<!-- {method} -->\n")
    _, after = rest.split(f"<!-- end of {method} -->\n")
    figure = f"![Surefoot, stock and the floor, {method}]({method}.svg)"
    section = f"<!-- {method} -->\n{figure}\n\n{text}<!-- end of {method} -->\n"
    page.write_text(before + section + after)
    page.with_name(f"{method}.svg").write_text(chart(results))
    say(f"refreshed {page.relative_to(ROOT)}")


def bench(workspace: Workspace, arguments: list[str]) -> None:
    """Prints the tables, and leaves results.{json,md,svg} in the build folder's bench/."""
    options, flags = parse(arguments)
    workspace.build("surefoot_bench")
    report = workspace.folder / "bench/results.json"
    with step("benchmark"):
        status = measure(workspace, options.filter or ".", flags, report)
    try:
        results = Results.of(json.loads(report.read_text()))
    except (OSError, ValueError):
        sys.exit(f"dev: the benchmark ended with status {status} and left no results")

    text = write_up(workspace, results, workspace.simulated and not options.filter)
    print(text)
    report.with_suffix(".md").write_text(text)
    report.with_suffix(".svg").write_text(chart(results))
    say(f"wrote {report.with_suffix('.md').relative_to(ROOT)}, and a chart beside it")
    if results.errors or status:
        sys.exit("\n".join([*results.errors, "dev: the benchmark failed"]))
    if options.docs:
        refresh_docs(results, text)
