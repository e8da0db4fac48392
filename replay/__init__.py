"""Exact replication of Vegter (2021) on the Taiwan data, with the author's seeds and libraries.

This package does not import fairlib, so it is also an independent check. See docs/replay.md.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SEED = 42
