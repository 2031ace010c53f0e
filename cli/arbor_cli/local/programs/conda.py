"""Installs one conda-forge package with its dependencies. Run as a module, with `SPEC STAGING FINAL`."""

import asyncio
import sys

import rattler

from arbor_cli.local.programs import cache


async def install(spec: str, staging: str, final: str) -> None:
    downloads = cache.root() / "conda"
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    packages = await rattler.solve(["conda-forge"], [spec], gateway, virtual_packages=rattler.VirtualPackage.detect())
    megabytes = sum(package.size or 0 for package in packages) / 1e6
    cache.print_progress(f"Installing {len(packages)} packages, {megabytes:.0f} MB")
    await rattler.install(packages, staging, cache_dir=downloads / "packages", alternative_target_prefix=final)


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # rattler's errors share no narrower base
        print(" ".join(str(error).split()))  # on one line, which the caller reports
        sys.exit(1)
