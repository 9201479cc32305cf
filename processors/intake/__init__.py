"""Intake: checks each record, stamps it, and chooses the one order that history will have."""
