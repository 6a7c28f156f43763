"""Writes the stub of `core._native.cu`: the driver's functions as core calls them, with no status."""

import re

from codegen.stubs import PREAMBLE, Stub

RESULT = re.compile(r"-> tuple\[CUresult(?:, (.+))?\]: \.\.\.$")


def core_calls(driver: Stub) -> str:
    names = sorted(name for name in driver.functions.table if not name.startswith("_"))
    functions = [RESULT.sub(_without_status, driver.function(name)) for name in names]
    # Qualify the driver's type names, but not the names of functions or parameters.
    types = re.sub(r"(?<!def )\b(?=(?:CU|cu)\w*\b(?!:(?! \.)))", "_driver.", "\n".join(functions))
    return f"{PREAMBLE}\n{types}\n"


def _without_status(result: re.Match[str]) -> str:
    outputs = result[1] or "None"
    return f"-> tuple[{outputs}]: ..." if ", " in outputs else f"-> {outputs}: ..."
