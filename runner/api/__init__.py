"""What the commands do, as functions: plan, run, store, mirror."""
