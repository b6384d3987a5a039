"""The benchmarks behind docs/explanation/performance.md. All traffic stays on loopback."""
