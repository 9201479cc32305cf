"""What every role runs on: the process, its tasks, their checkpoints and their metrics."""
