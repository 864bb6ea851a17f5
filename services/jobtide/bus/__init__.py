"""Events and how they travel: schemas, topics, publishing and consuming."""
