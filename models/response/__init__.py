"""Response models: outcome probabilities per attempt, attempts per hour, and key-variable regressions."""
