"""Running unattended: options from a file, alerts, the page, metrics, MQTT and systemd."""
