"""Which versions of the engines' libraries are installed, found without loading them."""

from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    versions = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def major_minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
