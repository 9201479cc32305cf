"""Operator alerts.

`checks` finds what is wrong in a golem's row. `incidents` groups those conditions by clade and
decides when to notify. `messages` words the notices, and `monitor` connects all three to the stage.
"""
