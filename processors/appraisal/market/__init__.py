"""Market events: price statistics, regimes and alarms, and the emotions of the assets' holders."""
