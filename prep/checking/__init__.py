"""Judging samples by their own geometry: depth edges lie on photo edges, planes are flat, and views agree."""
