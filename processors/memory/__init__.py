"""Holds one released import path. The rules of memory are in `retrieval`."""
