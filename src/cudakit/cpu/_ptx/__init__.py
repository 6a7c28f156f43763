"""Turns the `asm` statements of preprocessed source into C++.

`statements` finds them and binds their operands, `program` reads the PTX in one, and `instructions` is the
table of what each instruction does.
"""

from cudakit.cpu._ptx.statements import translate

__all__ = ["translate"]
