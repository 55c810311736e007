import torch


def make(size, device, dtype):  # names any of these three and of workload.args.*
    return torch.randn(size, size, device=device, dtype=dtype), torch.randn(size, device=device, dtype=dtype)


def plain(x, weight):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


def mine(x, weight, rows=128):  # one iteration; it may name workload.args.* after the inputs
    return torch.cat([torch.rms_norm(part, weight.shape, weight, 1e-6) for part in x.split(rows)])
