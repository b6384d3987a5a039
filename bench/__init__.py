"""The benchmarks behind docs/performance.md. All traffic stays on loopback."""
