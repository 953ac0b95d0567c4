"""Where a watch's findings go: the page, MQTT, webhooks and saved bursts."""
