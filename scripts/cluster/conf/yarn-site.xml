<?xml version="1.0"?>
<configuration>
  <property><name>yarn.resourcemanager.hostname</name><value>127.0.0.1</value></property>
  <property><name>yarn.resourcemanager.address</name><value>127.0.0.1:19010</value></property>
  <property><name>yarn.resourcemanager.scheduler.address</name><value>127.0.0.1:19011</value></property>
  <property><name>yarn.resourcemanager.resource-tracker.address</name><value>127.0.0.1:19012</value></property>
  <property><name>yarn.resourcemanager.admin.address</name><value>127.0.0.1:19013</value></property>
  <property><name>yarn.resourcemanager.webapp.address</name><value>127.0.0.1:19014</value></property>
  <property><name>yarn.node-attribute.fs-store.root-dir</name><value>file://${hadoop.tmp.dir}/node-attribute</value></property>

  <!-- Port 0 lets both node managers share this file. -->
  <property><name>yarn.nodemanager.hostname</name><value>127.0.0.1</value></property>
  <property><name>yarn.nodemanager.address</name><value>127.0.0.1:0</value></property>
  <property><name>yarn.nodemanager.localizer.address</name><value>127.0.0.1:0</value></property>
  <property><name>yarn.nodemanager.webapp.address</name><value>127.0.0.1:0</value></property>
  <property><name>yarn.nodemanager.aux-services</name><value>mapreduce_shuffle</value></property>
  <property><name>yarn.nodemanager.env-whitelist</name><value>JAVA_HOME,HADOOP_HOME,HADOOP_CONF_DIR,PATH,LANG,TZ,PARTWISE_TEST_CLUSTER</value></property>

  <!-- Each node has room for two tasks and an application master. -->
  <property><name>yarn.nodemanager.resource.memory-mb</name><value>2560</value></property>
  <property><name>yarn.scheduler.minimum-allocation-mb</name><value>512</value></property>
  <property><name>yarn.scheduler.maximum-allocation-mb</name><value>2560</value></property>
  <property><name>yarn.nodemanager.vmem-check-enabled</name><value>false</value></property>

  <!-- On a nearly full disk the default check leaves jobs waiting forever. -->
  <property><name>yarn.nodemanager.disk-health-checker.enable</name><value>false</value></property>
  <property><name>yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage</name><value>100</value></property>

  <!-- A small job would otherwise spend most of its time between heartbeats. -->
  <property><name>yarn.resourcemanager.nodemanagers.heartbeat-interval-ms</name><value>200</value></property>
  <property><name>yarn.client.application-client-protocol.poll-interval-ms</name><value>100</value></property>

  <!-- A client should notice a stopped cluster in seconds, not in a quarter of an hour. -->
  <property><name>yarn.resourcemanager.connect.max-wait.ms</name><value>30000</value></property>
  <property><name>yarn.resourcemanager.connect.retry-interval.ms</name><value>1000</value></property>
</configuration>
