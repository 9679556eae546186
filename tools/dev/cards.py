"""`./dev cards`: the random calls and the bad-index tests, on each simulated card and each PTX."""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass

from .matrix import outcome
from .shell import ROOT, say
from .testing import environment, jobs
from .workspace import CARD_TABLE, Workspace, on_card, with_ptx

LOGS = ROOT / "build/cards"
RANDOM_CALLS = "tests/differential/test_random_calls.py"
TESTS = [
    RANDOM_CALLS,
    "tests/differential/test_large_offsets.py",
    "tests/backend/indexing/test_bad_indices.py",
    "tests/backend/faults/test_long_lists.py",
]
QUICK_TESTS = [
    f"{RANDOM_CALLS}::test_any_layout",
    f"{RANDOM_CALLS}::test_a_bad_index_acts_as_its_stand_in",
    "--cases=12",
]


@dataclass(frozen=True)
class Setup:
    card: str
    ptx: str = ""  # or the default build's
    has_old_driver: bool = False

    def __str__(self) -> str:
        parts = [self.card, self.ptx and f"{self.ptx} PTX", "old driver" * self.has_old_driver]
        return ", ".join(filter(None, parts))


# The least of everything that needs no further build.
QUICK_SETUP = Setup("T4", has_old_driver=True)
SETUPS = [
    QUICK_SETUP,
    *(Setup(card) for card in CARD_TABLE["PROFILES"] if card != QUICK_SETUP.card),
    Setup("T4", "7.5"),
    Setup("B200", "10.0"),
]


def try_setup(default: Workspace, setup: Setup, arguments: list[str]) -> str:
    workspace = on_card(with_ptx(default, setup.ptx) if setup.ptx else default, setup.card)
    workspace.build()
    env = environment(workspace) | {"SUREFOOT_SIM_OLD_DRIVER": str(int(setup.has_old_driver))}
    log = LOGS / f"{'-'.join(str(setup).lower().replace(',', '').split())}.log"
    pytest = [str(workspace.python), "-m", "pytest", "-q", "-n", jobs(), "--dist=worksteal"]
    result = outcome([*pytest, *arguments], env, ROOT, log)
    if result.startswith("FAILED"):  # CI keeps only what is printed
        print(log.read_text(), file=sys.stderr)
    return result


def cards(workspace: Workspace, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="./dev cards",
        description=__doc__,
        epilog="Other arguments, such as --cases=5, go to pytest.",
        allow_abbrev=False,
    )
    parser.add_argument("--quick", action="store_true", help="CI's pass: a few calls on the T4")
    options, rest = parser.parse_known_args(arguments)
    if not workspace.simulated:
        say("this machine has a GPU, so there are no simulated cards to test")
        return
    setups, tests = ([QUICK_SETUP], QUICK_TESTS) if options.quick else (SETUPS, TESTS)

    LOGS.mkdir(parents=True, exist_ok=True)
    rows = [["card", "tests"], ["---"] * 2]
    for setup in setups:
        rows.append([str(setup), try_setup(workspace, setup, [*tests, *rest])])
        say(": ".join(rows[-1]))
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    print(table)
    sys.exit("FAILED" in table)
