"""Launches as torch operators, for `torch.compile` and torch's other tracers. Only a traced launch imports it."""
