"""Each module times nsray beside a peer: see docs/performance.md."""
