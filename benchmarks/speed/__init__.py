"""Speed, measured side by side with peers on real Kafka and Redis."""
