"""Trains a small model with the RMSNorm kernels, eagerly and compiled, to the same losses as torch's own layer."""

import torch
from rmsnorm import DEVICE, RMSNorm

WIDTH, STEPS = 48, 30


class OurNorm(torch.nn.RMSNorm):
    def forward(self, x):
        return RMSNorm.apply(x, self.weight, self.eps)


def train(norm, prepare=lambda model: model):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(8, WIDTH), norm(WIDTH, eps=1e-6), torch.nn.GELU(), torch.nn.Linear(WIDTH, 1)]
    model = prepare(torch.nn.Sequential(*layers).to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    x = torch.randn(16, 8, device=DEVICE)
    target, losses = (x[:, :1] * x[:, 1:2]).tanh(), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


# Inductor builds C++ for a CPU, which takes far longer than this training.
backend = "inductor" if DEVICE == "cuda" else "aot_eager"
runs = {
    "torch's layer": train(torch.nn.RMSNorm),
    "our kernels": train(OurNorm),
    "our kernels, compiled": train(
        OurNorm, lambda model: torch.compile(model, fullgraph=True, backend=backend)
    ),
}
for name, losses in runs.items():
    print(f"{name:>21}: the loss fell from {losses[0]:.6f} to {losses[-1]:.6f}")
    torch.testing.assert_close(losses, runs["torch's layer"], rtol=1e-4, atol=1e-6)
