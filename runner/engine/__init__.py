"""The parent's side of measuring: the schedule of rounds, the pool of workers, and device locks."""
