"""What every stage is built from: the base class, state tables and deduplication."""
