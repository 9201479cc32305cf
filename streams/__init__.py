"""What carries records between the stages, in one process or over Kafka."""
