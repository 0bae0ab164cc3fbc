"""The functions that programs and the commands call. `meritnet.coordinator` exports them."""
