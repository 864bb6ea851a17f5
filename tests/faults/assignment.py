"""Print each member of a group with its topics, as JSON.

A program of its own, since librdkafka can abort when the broker dies during this call.
"""

import json
import sys

from confluent_kafka.admin import AdminClient

if __name__ == "__main__":
    address, group = sys.argv[1:]
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
    members = admin.describe_consumer_groups([group], request_timeout=2)[group].result().members
    print(
        json.dumps({m.client_id: [p.topic for p in m.assignment.topic_partitions] for m in members})
    )
