"""A build of Surefoot against one torch, and the environment to run it in."""

from __future__ import annotations

import ctypes
import os
import re
import runpy
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import toolchain
from .shell import ROOT, output, run, say, step

SIMULATED_ARCH = "9.0+PTX"
CARRIED = ROOT / "build/carry"
# Importing its package would import torch.
CARD_TABLE = runpy.run_path(str(ROOT / "tools/simulator/python/surefoot_simulator/cards.py"))


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    found = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0
    return found and count.value > 0


def prepend(env: dict[str, str], name: str, *paths: Path) -> None:
    env[name] = os.pathsep.join([*map(str, paths), *filter(None, [env.get(name)])])


@dataclass
class Workspace:
    name: str
    python: Path
    simulated: bool
    env: dict[str, str]
    options: dict[str, str | Path] = field(default_factory=dict)
    runs_stock_kernels: bool = True  # on the simulator, only if torch's carry PTX
    library_target: str = "surefoot"
    lender: Workspace | None = None  # of the kernels and the simulator

    @property
    def folder(self) -> Path:
        return ROOT / "build" / self.name

    def configure_command(self) -> list[str]:
        options = {
            "Python_EXECUTABLE": self.python,
            "SUREFOOT_BUILD_TESTS": "ON",
            "SUREFOOT_BUILD_SIMULATOR": "ON" if self.simulated else "OFF",
            **self.options,
        }
        command = ["cmake", "-GNinja", f"-S{ROOT}", f"-B{self.folder}"]
        return command + [f"-D{name}={value}" for name, value in options.items()]

    def build_command(self, *targets: str) -> list[str]:
        """Builds the library, the simulator if it is needed, and `targets`."""
        simulator = ["surefoot_simulator"] if self.simulated and not self.lender else []
        wanted = [self.library_target, *simulator, *targets]
        jobs = self.env.get("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
        return ["cmake", "--build", str(self.folder), "-j", jobs, "--target", *wanted, "--", "-k0"]

    def configure(self) -> None:
        stamp, command = self.folder / "configured-with", self.configure_command()
        wanted = "\n".join([*command, self.env.get("TORCH_CUDA_ARCH_LIST", "")])
        if not stamp.exists() or stamp.read_text() != wanted:
            with step(f"configuring {self.folder.relative_to(ROOT)}"):
                run(command, self.env)
            stamp.write_text(wanted)

    def build(self, *targets: str) -> None:
        if self.lender:
            self.lender.build()
        self.configure()
        with step("building"):
            run(self.build_command(*targets), self.env)

    def runtime(self) -> dict[str, str]:
        """The environment in which `import surefoot` and CUDA both work."""
        env = dict(self.env)
        prepend(env, "PYTHONPATH", self.folder / "python", ROOT / "tools/simulator/python")
        if self.simulated:
            say("no GPU found: CUDA runs on the simulator, which estimates but cannot time")
            simulator = (self.lender or self).folder / "tools/simulator"
            prepend(env, "PYTHONPATH", simulator)  # for its entry point
            prepend(env, "LD_PRELOAD", simulator / "libsurefoot_simulator.so")
            env.update(
                TRITON_LIBCUDA_PATH=str(simulator),
                TRITON_PTXAS_BLACKWELL_PATH=str(Path(env["CUDACXX"]).with_name("ptxas")),
                # What is tuned here must never serve a real GPU.
                TORCHINDUCTOR_CACHE_DIR=str(self.folder / "inductor"),
                TORCHINDUCTOR_COMPILE_THREADS="1",
            )
        return env


class PtxWorkspace(Workspace):
    """Builds only kernels. The rest of the package, and the simulator, are the lender's."""

    def build(self, *targets: str) -> None:
        super().build(*targets)
        assert self.lender
        theirs, ours = (each.folder / "python/surefoot/lib" for each in (self.lender, self))
        # A copy, since the loader takes the kernels from beside its own file.
        shutil.copy(theirs / "libsurefoot.so", ours / "loader.tmp")
        (ours / "loader.tmp").replace(ours / "libsurefoot.so")
        for core in theirs.glob("torch-*"):
            if not (ours / core.name).is_symlink():
                (ours / core.name).symlink_to(core)


def _tool_environment(tools: Path, simulated: bool) -> dict[str, str]:
    env = dict(os.environ)
    for foreign in "CUDA_HOME", "CUDA_PATH", "LIBRARY_PATH":  # they would name another toolkit
        env.pop(foreign, None)
    prepend(env, "PATH", tools / "bin")
    env.update(
        CXX=str(tools / "bin/g++"),
        CUDAHOSTCXX=str(tools / "bin/g++"),
        CUDACXX=str(tools / "bin/nvcc"),
        # conda's libraries need its libstdc++, which is newer than its compiler's own.
        LDFLAGS=f"-L{tools}/lib -Wl,-rpath,{tools}/lib",
        CCACHE_DIR=str(toolchain.CACHE / "ccache"),
        CCACHE_BASEDIR=str(ROOT),
    )
    if simulated:
        env["TORCH_CUDA_ARCH_LIST"] = SIMULATED_ARCH
    return env


def default_workspace() -> Workspace:
    tools, simulated = toolchain.default_environment(), not has_gpu()
    options: dict[str, str | Path] = {
        "CMAKE_PREFIX_PATH": tools,
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_CUDA_COMPILER_LAUNCHER": "ccache",
        # CUB's own kernels spill on some real architectures.
        "SUREFOOT_WERROR": "ON" if simulated else "OFF",
    }
    env = _tool_environment(tools, simulated)
    return Workspace("dev", tools / "bin/python", simulated, env, options)


def workspace_in(prefix: Path, runs_stock_kernels: bool) -> Workspace:
    """Builds as a user of that environment's torch would, with the system's C++ compiler.

    With the default toolchain's major version of CUDA, it borrows that one's kernels and simulator.
    """
    default, workspace = default_workspace(), default_workspace()
    compiler = shutil.which("g++") or sys.exit("dev: --torch needs the system's g++")
    workspace.name = f"torch-{prefix.name.removeprefix('torch-')}"
    workspace.python = prefix / "bin/python"
    workspace.env.update(CXX=compiler, CUDAHOSTCXX=compiler, LDFLAGS="")
    if (prefix / "conda-meta").exists():  # its libraries need its own libstdc++
        workspace.env["LDFLAGS"] = f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib"
    prepend(workspace.env, "PATH", prefix / "bin")
    # conda's GoogleTest does not link with an older compiler, and warnings vary with the version.
    workspace.options.update(SUREFOOT_BUILD_TESTS="OFF", SUREFOOT_WERROR="OFF")
    workspace.runs_stock_kernels = runs_stock_kernels

    if (major := toolchain.cuda_major(prefix)) == toolchain.CUDA_VERSION.partition(".")[0]:
        kernels = default.folder / f"python/surefoot/lib/cuda-{major}/libsurefoot_kernels.so"
        workspace.options.update(SUREFOOT_KERNELS=kernels, SUREFOOT_BUILD_SIMULATOR="OFF")
        workspace.lender = replace(default, library_target="surefoot_kernels")
    else:
        probe = "from importlib.metadata import version; print(version('cuda-toolkit'))"
        nvcc = toolchain.pypi_nvcc(prefix, output([workspace.python, "-c", probe]))
        workspace.env["CUDACXX"] = str(nvcc)
    return workspace


def pypi_workspace(version: str) -> Workspace:
    return workspace_in(toolchain.pypi_environment(version, with_models=has_gpu()), has_gpu())


def chosen_workspace(torch: str) -> Workspace:
    """`torch` is a release on PyPI, `latest`, or the folder of an environment."""
    if os.sep not in torch:
        return pypi_workspace(torch.strip().lower())
    prefix = Path(torch).absolute()
    if not (prefix / "bin/python").exists():
        sys.exit(f"dev: {prefix} is no environment, as it has no bin/python")
    probe = "import torch; print(torch._C._cuda_getArchFlags())"
    has_ptx = "compute_" in output([prefix / "bin/python", "-c", probe])
    return workspace_in(prefix, has_ptx or has_gpu())


def with_ptx(default: Workspace, capability: str) -> Workspace:
    """The kernels as PTX for that compute capability: 7.5, 75 or sm_75. It has no machine code."""
    if not default.simulated:
        sys.exit("dev: --ptx is for the simulator, and this machine has a GPU")
    if not (
        found := re.fullmatch(r"(?:(?:sm|compute)_?)?(\d+)\.?(\d)", capability.strip().lower())
    ):
        sys.exit(f"dev: --ptx takes a compute capability such as 7.5 or 10.0, not {capability!r}")
    number = found[1] + found[2]
    options = default.options | {
        "SUREFOOT_BUILD_CORE": "OFF",
        "SUREFOOT_BUILD_TESTS": "OFF",
        "SUREFOOT_BUILD_SIMULATOR": "OFF",
        "CMAKE_CUDA_ARCHITECTURES": f"{number}-virtual",
    }
    env = default.env | {"TORCH_CUDA_ARCH_LIST": ""}
    name, target = f"ptx-{number}", "surefoot_kernels"
    return PtxWorkspace(name, default.python, True, env, options, True, target, lender=default)


def on_card(workspace: Workspace, card: str) -> Workspace:
    if not workspace.simulated:
        sys.exit("dev: --card is for the simulator, and this machine has a GPU")
    return replace(workspace, env=workspace.env | {CARD_TABLE["VARIABLE"]: card})


def machine_workspace() -> Workspace:
    """This interpreter's torch and the machine's own tools, with whatever `./dev carry` packed."""
    env = dict(os.environ)
    prepend(env, "PATH", Path(sys.executable).parent)
    prepend(env, "PYTHONPATH", CARRIED / "python")
    if CARRIED.exists():
        env["LDFLAGS"] = f"-L{CARRIED}/lib {env.get('LDFLAGS', '')}"
        prepend(env, "LD_LIBRARY_PATH", CARRIED / "lib")
    return Workspace("gpu", Path(sys.executable), False, env, {"CMAKE_PREFIX_PATH": CARRIED})
