"""Builds the Python package's wheel, with only the standard library, Go and a C compiler.

It is pip's build backend (PEP 517). `wheel_backend.py DIRECTORY LIBRARY` packs a library that is already built.
"""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MACHINES = {62: "x86_64", 183: "aarch64"}  # by ELF's e_machine

METADATA = """\
Metadata-Version: 2.1
Name: mcapool
Version: {version}
Summary: Buffers that pass between Go, Python and C processes without a copy
Home-page: https://github.com/mcapool/mcapool
License: BSD-3-Clause
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.10
"""

WHEEL = """\
Wheel-Version: 1.0
Generator: mcapool
Root-Is-Purelib: false
Tag: {tag}
"""


class UnsupportedOperation(Exception):
    """Tells a front end to build the wheel without a source archive."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("mcapool has no source archive: build the wheel from a checkout, or from its git URL")


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    if sys.platform != "linux" or not shutil.which(os.environ.get("GO") or "go"):
        raise SystemExit(
            "building mcapool needs Linux, a C compiler, and Go 1.26 or later on PATH: or else install its wheel"
        )
    with tempfile.TemporaryDirectory() as work:
        library = Path(work, "libmcapool.so")
        subprocess.run([ROOT / "scripts/libmcapool.sh", library], check=True)
        return pack(Path(wheel_directory), library.read_bytes())


def describe() -> str:
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        return "devel"
    command = ["git", "describe", "--tags", "--always", "--dirty"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip() or "devel"


def python_version(version: str) -> str:
    """Spells a version as PEP 440 does: v1.2.3-rc.1-4-gabc is 1.2.3rc1+4.gabc."""
    public, rest = "0", version
    if match := re.match(r"v?(\d+(?:\.\d+)+)(?:-(alpha|beta|rc)\.?(\d+))?", version):
        stage = {None: "", "alpha": "a", "beta": "b", "rc": "rc"}[match[2]]
        public, rest = match[1] + stage + (match[3] or ""), version[match.end() :]
    local = ".".join(re.findall(r"[a-z0-9]+", rest.lower()))
    return f"{public}+{local}" if local else public


def platform_tag(library: bytes) -> str:
    """Names the newest glibc that the library's symbols ask for (PEP 600). It links nothing else."""
    machine = MACHINES.get(int.from_bytes(library[18:20], "little"))
    minors = [int(minor) for minor in re.findall(rb"\0GLIBC_2\.(\d+)", library)]
    if not machine or not minors:
        raise SystemExit(
            "Python can load mcapool's library only with glibc, on x86-64 or arm64: build it on such a system"
        )
    return f"manylinux_2_{max(17, *minors)}_{machine}"


def pack(directory: Path, library: bytes) -> str:
    version = python_version(os.environ.get("VERSION") or describe())
    tag = f"py3-none-{platform_tag(library)}"
    info = f"mcapool-{version}.dist-info"
    package = ROOT / "python/mcapool"
    files = {
        f"mcapool/{path.relative_to(package)}": path.read_bytes()
        for path in sorted([*package.rglob("*.py"), package / "py.typed"])
    }
    files["mcapool/libmcapool.so"] = library
    with tempfile.TemporaryDirectory() as licenses:
        shutil.copy(ROOT / "LICENSE", licenses)
        subprocess.run([ROOT / "scripts/licenses.sh", licenses, "./cmd/libmcapool"], cwd=ROOT, check=True)
        for path in sorted(Path(licenses).rglob("*")):
            if path.is_file():
                files[f"{info}/licenses/{path.relative_to(licenses)}"] = path.read_bytes()
    files[f"{info}/METADATA"] = METADATA.format(version=version).encode()
    files[f"{info}/WHEEL"] = WHEEL.format(tag=tag).encode()
    record = "".join(f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = f"mcapool-{version}-{tag}.whl"
    with zipfile.ZipFile(directory / wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


if __name__ == "__main__":
    print(Path(sys.argv[1], pack(Path(sys.argv[1]), Path(sys.argv[2]).read_bytes())))
