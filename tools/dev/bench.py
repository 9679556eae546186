"""`./dev bench`: runs the benchmark, or reads what `./dev gpu` brought back, and reports."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .shell import ROOT, run, say, step
from .testing import jobs
from .workspace import CARD_TABLE, Workspace, on_card

RECORDS = "bench.jsonl"


def parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(prog="./dev bench", add_help=False, allow_abbrev=False)
    parser.add_argument("--docs", action="store_true")
    parser.add_argument("--cards", action="store_true")
    parser.add_argument("--from", dest="source", type=Path)
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("-v", "--verbose", action="store_true")
    options, rest = parser.parse_known_args(arguments)
    if rest and (options.docs or options.source):
        parser.error("--docs and --from show a whole run, so they take no filter and no flags")
    return options, rest


def measure(workspace: Workspace, arguments: list[str], records: Path) -> int:
    """Names each workload as it finishes, and returns the exit status."""
    if "--keep" not in arguments or not records.exists():
        records.write_text("")
    command = [str(workspace.python), "-m", "bench", f"--records={records}", *arguments]
    with step("benchmark"):
        return subprocess.call(command, env=workspace.runtime(), cwd=ROOT, stdout=sys.stderr)


def measure_other_cards(workspace: Workspace, arguments: list[str], records: Path) -> int:
    """A process simulates one card. They run side by side, since none of them reads a clock."""
    others = [card for card in CARD_TABLE["PROFILES"] if card != CARD_TABLE["DEFAULT_CARD"]]
    files = [records.with_stem(f"{records.stem}-{'-'.join(card.split())}") for card in others]
    arguments = [*arguments, "--named", "--sides=stock,deferred"]

    def measure_card(card: str, file: Path) -> int:
        return measure(on_card(workspace, card), arguments, file)

    with ThreadPoolExecutor(int(jobs())) as pool:
        statuses = list(pool.map(measure_card, others, files))
    records.write_text("".join(file.read_text() for file in files))
    return int(any(statuses))


def measure_key_off(workspace: Workspace, arguments: list[str], file: Path) -> None:
    workspace.build("surefoot_bench")
    file.write_text("")
    command = [str(workspace.folder / "bench/surefoot_bench"), f"--benchmark_out={file}"]
    subprocess.run([*command, *arguments], env=workspace.runtime(), check=True, stdout=sys.stderr)


def estimate_again(workspace: Workspace, timed: Path, estimated: Path) -> int:
    """The estimates of the calls that were timed at scale 1, to set beside the clock."""
    records = map(json.loads, timed.read_text().split("\n")[:-1])
    names = {f"{r['family']}/{r['name']}" for r in records if r["scale"] == 1 and r["floor_bytes"]}
    return measure(workspace, [f"^({'|'.join(names)})$", "--sides=stock,deferred"], estimated)


def bench(workspace: Workspace, arguments: list[str]) -> None:
    """Prints the tables, and leaves them in the build folder's bench/."""
    options, rest = parse(arguments)
    default = CARD_TABLE["DEFAULT_CARD"]
    is_default = workspace.env.get(CARD_TABLE["VARIABLE"], default) in {default, ""}
    if not is_default and (options.docs or options.cards or options.source):
        sys.exit("dev: --docs, --cards and --from choose their own cards, so leave out --card")
    if options.cards and (options.source or not workspace.simulated):
        sys.exit("dev: --cards estimates on the simulator, so it takes neither a GPU nor --from")
    workspace.build()
    folder = workspace.folder / "bench"
    folder.mkdir(exist_ok=True)
    report: list[str | Path] = [workspace.python, "-m", "bench.report", folder / RECORDS]
    if options.source:
        if not (timed := options.source.resolve() / RECORDS).exists():
            sys.exit(f"dev: there is no {timed}. --from takes the folder that `./dev gpu` wrote")
        status = estimate_again(workspace, timed, folder / RECORDS) if workspace.simulated else 0
        report = [*report[: None if workspace.simulated else -1], timed]
    else:
        google_flags = [word for word in rest if word.startswith("--benchmark_")]
        rest = [word for word in rest if word not in google_flags]
        flags = rest + ["--keep"] * options.keep
        status = measure(workspace, flags, folder / RECORDS)
        if status == 2 or {"-h", "--help"} & set(rest):  # argparse has spoken
            sys.exit(status)
        if workspace.simulated and (options.docs or options.cards):
            status |= measure_other_cards(workspace, flags, folder / "cards.jsonl")
            report += ["--cards", folder / "cards.jsonl"]
        filters = [f"--benchmark_filter={word}" for word in rest if word.startswith("key_off")]
        if workspace.simulated and is_default and (filters or not rest):
            measure_key_off(workspace, [*filters, *google_flags], folder / "key_off.json")
            report += ["--key-off", folder / "key_off.json"]

    docs = ["--docs"] if options.docs and not status else []
    verbose = ["--verbose"] * options.verbose
    run([*report, "--write", folder / "results.md", *docs, *verbose], workspace.runtime())
    say(f"wrote {(folder / 'results.md').relative_to(ROOT)}, and a chart beside it")
    if status:
        sys.exit("dev: the benchmark failed")
