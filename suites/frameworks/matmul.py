import torch

torch.manual_seed(1)
a, b = torch.randn(256, 128, device="cuda"), torch.randn(128, 64, device="cuda")
print((a @ b).relu().sum().item(), (a.half() @ b.half()).float().abs().max().item())
