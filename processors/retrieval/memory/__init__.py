"""Emotion-weighted memory. `docs/memory.md` gives the rules.

`storage.store.MemoryStore` holds the state, and each operation is a function of the store, in
`lifecycle`, `search` or `consolidation`. Every time is on the golem's own event clock. An operation
that raises `InvalidInput` has changed nothing. None of this is thread-safe.
"""
