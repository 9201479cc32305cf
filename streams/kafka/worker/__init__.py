"""What every agent runs on: the process, its tasks, their checkpoints and their metrics."""
