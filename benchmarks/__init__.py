"""prep beside what people would use instead. `python -m benchmarks --help` lists the parts."""
