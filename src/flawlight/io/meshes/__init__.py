"""Drawings and other triangle meshes, from files and to them."""
