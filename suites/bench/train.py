"""A small training loop whose data is already on the GPU. Prints the milliseconds per step."""
import sys
import time

import torch

batch_size, width = int(sys.argv[1]), int(sys.argv[2])
layers = [layer for _ in range(4) for layer in (torch.nn.Linear(width, width), torch.nn.GELU())]
model = torch.nn.Sequential(*layers).cuda()
optimiser = torch.optim.AdamW(model.parameters())
data = torch.randn(batch_size, width, device="cuda")


def time_steps(step_count: int) -> float:
    """Runs `step_count` training steps, and returns the mean milliseconds per step."""
    start_time = time.perf_counter()
    for _ in range(step_count):
        optimiser.zero_grad()
        model(data).square().mean().backward()
        optimiser.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start_time) / step_count * 1e3


time_steps(20)
print(f"{sorted(time_steps(30) for _ in range(7))[3]:.3f}")
