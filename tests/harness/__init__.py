"""Real services, real processes and loopback stand-ins, for the tests, the chaos run and the benchmarks."""
