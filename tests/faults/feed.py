"""Read partitions from given offsets, and write their messages to stdout in pickled batches.

A program of its own, since librdkafka's consumer can crash while a broker is fenced and returns.
"""

import json
import pickle
import sys

from confluent_kafka import Consumer, TopicPartition

if __name__ == "__main__":
    client, starts = map(json.loads, sys.argv[1:])
    consumer = Consumer(client | {"group.id": "tap", "enable.auto.commit": False})
    consumer.assign([TopicPartition(*start) for start in starts])
    while True:
        batch = [
            (
                each.topic(),
                each.partition(),
                each.offset(),
                each.key(),
                each.value(),
                each.headers(),
            )
            for each in consumer.consume(5000, 0.2)
            if not each.error()
        ]
        pickle.dump(batch, sys.stdout.buffer)
        sys.stdout.buffer.flush()
