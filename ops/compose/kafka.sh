#!/bin/sh
# One KRaft node. Of its image it needs only java and the jars.
set -eu

cat >/tmp/server.properties <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
controller.listener.names=CONTROLLER
inter.broker.listener.name=COMPOSE
listeners=COMPOSE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
advertised.listeners=COMPOSE://kafka:19092,HOST://127.0.0.1:$PUBLISHED_PORT
listener.security.protocol.map=COMPOSE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs=/var/lib/kafka/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
END

export CLASSPATH='/opt/kafka/libs/*'
java kafka.tools.StorageTool format --ignore-formatted \
  --cluster-id am9idGlkZS1jb21wb3NlIQ --config /tmp/server.properties
exec java -Xmx1g -Dlog4j2.level=WARN kafka.Kafka /tmp/server.properties
