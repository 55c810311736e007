import torch


def linear(size):
    return torch.nn.Linear(size, 4)


def batch(size):
    return torch.randn(2, size)
