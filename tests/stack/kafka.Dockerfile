# Stands in for apache/kafka, with its user, jars and data folder. The context is the jars' folder.
FROM localhost/stand-in-base
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends default-jre-headless \
 && useradd --uid 1000 appuser \
 && install -d -o appuser /var/lib/kafka/data
COPY *.jar /opt/kafka/libs/
ENV JAVA_TOOL_OPTIONS=-Dorg.slf4j.simpleLogger.defaultLogLevel=warn
USER appuser
