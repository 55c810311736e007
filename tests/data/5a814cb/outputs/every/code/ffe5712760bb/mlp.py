from dataclasses import dataclass

from runner import Workload


@dataclass(frozen=True)
class Mlp(Workload):
    batch: int = 4

    def shapes(self, n):
        return {"x": (self.batch, n), "up": (n, 4 * n), "down": (4 * n, n)}

    def flops(self, n):
        return 16 * self.batch * n * n

    def step(self, ops, x, up, down):
        return ops.relu(x @ up) @ down
