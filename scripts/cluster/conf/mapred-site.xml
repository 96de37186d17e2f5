<?xml version="1.0"?>
<configuration>
  <property><name>mapreduce.framework.name</name><value>yarn</value></property>
  <property><name>mapreduce.application.classpath</name><value>$HADOOP_CONF_DIR,$HADOOP_HOME/lib/*</value></property>
  <property><name>mapreduce.shuffle.port</name><value>0</value></property>
  <property><name>mapreduce.jobhistory.address</name><value>127.0.0.1:19020</value></property>
  <property><name>mapreduce.jobhistory.admin.address</name><value>127.0.0.1:19021</value></property>
  <property><name>mapreduce.jobhistory.webapp.address</name><value>127.0.0.1:19022</value></property>

  <!-- Task JVMs keep Hadoop's default options, so that timings stay fair to it. -->
  <property><name>mapreduce.map.memory.mb</name><value>1024</value></property>
  <property><name>mapreduce.reduce.memory.mb</name><value>1024</value></property>
  <property><name>yarn.app.mapreduce.am.resource.mb</name><value>512</value></property>
  <property><name>yarn.app.mapreduce.am.command-opts</name><value>-Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC</value></property>
  <property><name>yarn.app.mapreduce.am.admin-command-opts</name><value>-Djava.net.preferIPv4Stack=true</value></property>
  <property><name>yarn.app.mapreduce.am.admin.user.env</name><value>LD_PRELOAD=$HADOOP_HOME/loopback.so</value></property>

  <!-- A small job would otherwise spend most of its time between polls. -->
  <property><name>yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms</name><value>200</value></property>
  <property><name>mapreduce.client.progressmonitor.pollinterval</name><value>200</value></property>
  <property><name>mapreduce.client.completion.pollinterval</name><value>200</value></property>
</configuration>
