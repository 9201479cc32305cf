"""What an operator should hear about.

`checks` finds troubles in a golem's row, `incidents` gathers them by clade and decides when to
speak, `wording` says it, and `monitor` joins the three to the stage.
"""
