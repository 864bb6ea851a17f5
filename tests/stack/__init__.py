"""`make stack`: the Compose stack under podman, with no image registry. It needs root."""

BASE_IMAGE = "localhost/stand-in-base"
KAFKA_IMAGE = "localhost/stand-in-kafka"
STAND_INS = {
    "BASE_IMAGE": BASE_IMAGE,
    "GRAPHITE_BASE_IMAGE": BASE_IMAGE,
    "KAFKA_IMAGE": KAFKA_IMAGE,
}
