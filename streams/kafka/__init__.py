"""The stages as Faust agents on Kafka, and the clients' side of the same topics."""
