"""Adds a tool's log to the error that its bindings raised, whose class callers catch."""


def with_log(error: Exception, title: str, log: str) -> Exception:
    """Returns the error, with the log in its message and as its `log`."""
    vars(error)["log"] = log
    if log:
        error.args = (f"{error}\n{title}:\n{log}",)
    return error
