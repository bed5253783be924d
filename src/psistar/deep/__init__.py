"""The sampled methods: networks trained in one loop against a Gymnasium task."""
