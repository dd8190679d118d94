"""NeuRAN's axioms as layers."""
