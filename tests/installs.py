"""Install flowmend as users do, in fresh environments outside the checkout, and use it there.

    python tests/installs.py [PYTHON ...]

It needs a package index and takes some minutes, so it is no part of the test suite. The git URL
gives the last commit, and the wheel the working tree.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

PROJECT = Path(__file__).resolve().parents[1]
VERSIONS = ("3.11", "3.12", "3.13")
PLATFORMS = ("x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-manylinux_2_34")

GUARD = """
plant = { model = "demo/model.flowmend", history = "normal.csv" }
sensors.A = { measures = "u", at = [0.5, 0.8] }
mqtt = { url = "mqtt://broker.invalid", readings = "readings" }
"""
FILES = {
    "points.csv": "x,y\n0.5,0.5\n",
    "sensors.toml": '[[sensor]]\nname = "probe"\nmeasures = ["u", "v"]\nnoise = 0.05\ncost = 10\n',
    "normal.csv": "time,A\n" + "".join(f"{t},{0.1 + t * t % 17 / 1e3}\n" for t in range(300)),
    "guard.toml": GUARD,
    "meshed.toml": 'readings = "demo/cavity.csv"\n[domain]\nmesh = "rig.msh"\n',
    "rig.msh": "$MeshFormat\n",
    "field.vc7": "vectors",
    "field.mat": "MATLAB 7.3 MAT-file".ljust(124) + "\0\2IM",
}
BASE = (
    "inspect demo/cavity.csv",
    "fit demo/cavity.toml --effort quick --out quick",
    "predict demo/model.flowmend points.csv --out values.csv",
    "derive demo/model.flowmend --force bottom",
    "export demo/model.flowmend --grid 20 --out field.csv --out field.nc",
    "guard guard.toml --replay normal.csv --out replayed",
    "plan demo/model.flowmend --catalogue sensors.toml --budget 50 --candidates 200 --out planned",
)
EXTRAS = {
    "simulate cavity --out truth.csv": "simulate",
    "plan cavity --catalogue sensors.toml --budget 50 --out none": "simulate",
    "study noise --out none": "studies",
    "serve guard.toml": "serve",
    "demo --live": "serve",
    "fit demo/cavity.toml --recipe a-pinn --out none": "recipes",
    "fit demo/cavity.toml --device gpu --out none": "gpu",
    "fit meshed.toml --out none": "mesh",
    "export demo/model.flowmend --grid 20 --out field.vtu": "mesh",
    "inspect field.nc": "netcdf",
    "inspect field.vc7": "davis",
    "inspect field.mat": "matlab",
    "guard --example town": "network",
}


def run(folder, *command, status=0):
    """What a command says on standard error. Any other status, or a traceback, ends the check."""
    print("  ", *command, flush=True)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, input="")
    if done.returncode != status or "Traceback" in done.stderr:
        sys.exit(f"{done.stdout}{done.stderr}It ended with {done.returncode}, not {status}.")
    return done.stderr


def environment(python, folder):
    """The folder of a fresh environment's programs."""
    run(folder.parent, python, "-m", "venv", folder)
    return Path(sysconfig.get_path("scripts", "venv", {"base": folder}))


def installed(python, folder, *what):
    """A function that runs flowmend, once `what` is installed and has run the demo."""
    folder.mkdir()
    programs = environment(python, folder / "env")
    run(folder, programs / "pip", "install", "--no-compile", *what)

    def flowmend(line, status=0):
        return run(folder, programs / "flowmend", *line.split(), status=status)

    flowmend("demo --out demo")
    return flowmend


def check_commands(flowmend, folder):
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    for line in BASE:
        flowmend(line)
    for line, extra in EXTRAS.items():
        said = flowmend(line, status=1)
        if f'-m pip install "flowmend[{extra}]"' not in said:
            sys.exit(f"{said}That does not name the extra {extra}.")
    run(folder, *shlex.split(said.partition("run: ")[2].replace("\\", "/")))
    flowmend(line)


def main(pythons, scratch):
    tools, wheels = environment(pythons[-1], scratch / "tools"), scratch / "wheels"
    run(scratch, tools / "pip", "wheel", "--wheel-dir", wheels, PROJECT)
    (wheel,) = wheels.glob("flowmend-*.whl")

    print("With no network, from a folder of wheels")
    offline = ("--no-index", "--find-links", wheels, "flowmend")
    flowmend = installed(pythons[-1], scratch / "offline", *offline)
    print("The commands, with the base install")
    check_commands(flowmend, scratch / "offline")

    print("From a git URL")
    installed(pythons[0], scratch / "git", f"git+{PROJECT.as_uri()}")
    print("From the wheel")
    for number, python in enumerate(pythons[1:-1] or pythons[:1]):
        installed(python, scratch / f"wheel-{number}", wheel)

    # uv judges each requirement's markers by the other platform; pip would judge them by this one.
    print("Every extra has wheels")
    run(scratch, tools / "pip", "install", "uv")
    (scratch / "all.txt").write_text(f"flowmend[all] @ {wheel.as_uri()}", encoding="utf-8")
    os.environ["MACOSX_DEPLOYMENT_TARGET"] = "14.0"  # the oldest for which netCDF4 has wheels
    for platform in PLATFORMS:
        for version in VERSIONS:
            target = f"--python-platform {platform} --python-version {version}".split()
            options = ("--only-binary", ":all:", "--python", tools.parent, *target)
            run(scratch, tools / "uv", "pip", "compile", "all.txt", *options)
    print("All is well.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(
            [shutil.which(name) or name for name in sys.argv[1:] or [sys.executable]], Path(scratch)
        )
