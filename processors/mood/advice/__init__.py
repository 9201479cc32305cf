"""From mood and holdings to what users act on: risk, effort and the prompt block."""
