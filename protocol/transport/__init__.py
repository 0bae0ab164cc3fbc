"""Moving bytes through an MQTT broker."""
