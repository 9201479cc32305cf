# Kafka and Redis are yours to provide. What holds a password goes in the Secret `daimon`:
#
#   kubectl create secret generic daimon --from-literal=DAIMON_REDIS=redis://redis:6379
#
# It may also hold DAIMON_KAFKA_PASSWORD and DAIMON_WEBHOOK.
apiVersion: v1
kind: ConfigMap
metadata:
  name: daimon
data:
  DAIMON_KAFKA: kafka:9092
  # Fixed once the topics exist, and the most replicas that a role can use.
  DAIMON_PARTITIONS: "4"
  DAIMON_CONFIG: /etc/daimon/daimon.toml
  DAIMON_HTTP: 0.0.0.0:9464
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: daimon-settings
data:
  daimon.toml: |
    # The fleet's settings, which intake journals when it starts. Empty means the defaults.
---
# The warehouse, which materializers write and servers read. Its storage class must support
# file locks and atomic renames.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: daimon-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}
