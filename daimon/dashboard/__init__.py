"""The dashboard: one page, fed by the server or by data written into it."""
