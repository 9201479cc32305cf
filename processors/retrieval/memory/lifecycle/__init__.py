"""How memories are created, reinforced, dreamt, inherited, moved and removed, without numpy."""
