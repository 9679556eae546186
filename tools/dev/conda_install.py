"""Installs conda-forge packages where there is no micromamba: conda_install.py PREFIX SPEC..."""

import asyncio
import sys

import rattler


async def install(prefix: str, specs: list[str]) -> None:
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, target_prefix=prefix)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
