"""Intake validates and timestamps each record, and fixes the order of the journal."""
