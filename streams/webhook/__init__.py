"""Posting alerts, for the notifier on Kafka and for an embedded store alike."""
