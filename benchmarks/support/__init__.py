"""What benchmarks share: generators, baselines, trained models and measuring."""
