"""One small reader per format. Each finds the arrays, and leaves the checks to `Demos`."""
