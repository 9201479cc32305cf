"""A fleet's checkpoints and cortical state."""
