"""The text of a briefing: what it says, in which order, and what that costs in tokens."""
