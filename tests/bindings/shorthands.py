"""Shorthands for scenarios written against the libraries that keep their C names."""


def ok(result):
    """The output, or the list of outputs, of a call that must have succeeded."""
    status, *outputs = result
    assert status is type(status)(0), result
    return outputs[0] if len(outputs) == 1 else outputs


def filled(struct, **members):
    for name, value in members.items():
        setattr(struct, name, value)
    return struct
