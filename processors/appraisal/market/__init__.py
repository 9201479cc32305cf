"""Prices and regimes: what a feed has shown, and how it strikes those who hold the asset."""
