<?xml version="1.0"?>
<configuration>
  <property><name>yarn.scheduler.capacity.root.queues</name><value>default</value></property>
  <property><name>yarn.scheduler.capacity.root.default.capacity</name><value>100</value></property>
  <!-- A finished job's master lingers for five seconds and must not hold up the next job. -->
  <property><name>yarn.scheduler.capacity.maximum-am-resource-percent</name><value>0.4</value></property>
  <!-- Both nodes are one host, so waiting for a local one gains nothing. -->
  <property><name>yarn.scheduler.capacity.node-locality-delay</name><value>0</value></property>
</configuration>
