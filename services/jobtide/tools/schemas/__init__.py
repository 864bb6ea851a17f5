"""`jobtide schemas`: serving, registering and describing the Avro schemas."""
