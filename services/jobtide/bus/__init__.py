"""Kafka: publishing, the consumer loop, readers, topics, the spool and the embedded broker."""
