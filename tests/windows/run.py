"""Builds cudakit for Windows, and runs this folder's tests under Wine. Arguments go to pytest in the place of those.

All that it installs stays in build/windows, and is used again. It needs these programs, which the first command
gives on Debian, and micromamba:

    apt-get install wine wine64 g++-mingw-w64-x86-64-posix clang
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build/windows"
HOME = BUILD / "Zoë Müller"  # Every path that the tests use has a space and accents.
SITE, NVIDIA = HOME / "venv/Lib/site-packages", HOME / "NVIDIA wheels"
MINGW = "x86_64-w64-mingw32-g++-posix"
PIP = sys.executable, "-m", "pip", "--quiet"
WINE = {
    "WINEPREFIX": str(BUILD / "wine"),
    "WINEDEBUG": "-all",
    # No offer to install .NET or a browser, no debugger's window, and no WMI, in which Python's `platform` crashes.
    # The C library is conda's, since Wine's lacks functions that NumPy needs.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,wbemprox=;ucrtbase=n,b",
    "LC_ALL": "C.UTF-8",  # Wine then has the code page 1252.
}


def run(*command, **variables):
    subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=True)


def wine(*command, **variables):
    """Returns the exit status. Python for Windows cannot start under Wine unless its standard streams are pipes."""
    environment = {
        name: text for name, text in os.environ.items() if not name.startswith(("CUDA", "CONDA", "PYTHON"))
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        ["wine", *command], cwd=ROOT, env=environment | WINE | variables, **pipes
    ) as process:
        process.stdin.close()
        while output := process.stdout.read1():
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    return process.returncode


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def install(folder, *arguments):
    platform = "--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"
    run(*PIP, "install", "--no-compile", "--upgrade", *platform, "--target", folder, *arguments)


def install_once(folder, requirements):
    record, wanted = folder / "requirements.txt", "\n".join(requirements)
    if not record.exists() or record.read_text() != wanted:
        (BUILD / "requirements.txt").write_text(wanted)
        install(folder, "--requirement", BUILD / "requirements.txt")
        record.write_text(wanted)


def install_python():
    if not (BUILD / "python/python.exe").exists():
        channel = "--override-channels", "--channel=conda-forge", "--platform=win-64"
        run("micromamba", "create", "--yes", "--quiet", *channel, "--prefix", BUILD / "python", "python=3.12")
    if not SITE.exists() and wine(
        BUILD / "python/python.exe", "-m", "venv", "--without-pip", on_windows(HOME / "venv")
    ):
        sys.exit("Python does not run under Wine.")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    install_once(SITE, [*dependencies, (HERE / "requirements.txt").read_text()])
    install_once(NVIDIA, [(HERE / "nvidia-requirements.txt").read_text()])


def install_cudakit():
    settings = (
        f"build-dir={BUILD}/objects",
        f"cmake.toolchain-file={HERE}/mingw.cmake",
        "wheel.tags=cp312-cp312-win_amd64",
    )
    shutil.rmtree(BUILD / "dist", ignore_errors=True)
    options = "--no-build-isolation", "--no-deps", *(f"--config-settings={each}" for each in settings)
    run(*PIP, "wheel", *options, "--wheel-dir", BUILD / "dist", ".")
    install(SITE, "--no-deps", *(BUILD / "dist").iterdir())


def install_driver():
    driver = BUILD / "wine/drive_c/windows/system32/nvcuda.dll"
    run(MINGW, "-std=c++17", "-shared", "-static", "-Igenerated", HERE / "stand_in_driver.cpp", "-o", driver)
    shutil.copy(driver, driver.with_name("nvml.dll"))


def run_tests(arguments):
    (HOME / "Temp").mkdir(exist_ok=True)
    variables = {"PYTHONPATH": on_windows(NVIDIA), "WINDOWS_LAYOUTS": on_windows(BUILD / "layouts.json")}
    pytest = (
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        f"--basetemp={on_windows(HOME / 'Temp')}",
        "--timeout=600",
    )
    return wine(HOME / "venv/Scripts/python.exe", *pytest, *(arguments or ["tests/windows"]), **variables)


if __name__ == "__main__":
    if missing := [name for name in ("wine", MINGW, "clang", "micromamba") if not shutil.which(name)]:
        sys.exit(f"Not found: {', '.join(missing)}.\n{__doc__}")
    BUILD.mkdir(parents=True, exist_ok=True)
    install_python()
    install_cudakit()
    install_driver()
    run(
        ".venv-codegen/bin/python", HERE / "compiler_layouts.py", BUILD / "layouts.json", PYTHONPATH=str(ROOT)
    )
    sys.exit(run_tests(sys.argv[1:]))
