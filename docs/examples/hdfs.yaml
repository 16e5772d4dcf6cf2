# Decommissions each leaving DataNode, and clears the list afterwards or on an abort. HDFS has no HTTP call for this.
# The claim hdfs-hosts holds the file that dfs.hosts.exclude names, and every NameNode mounts it too.
# Keep the HPA's minimum at or above the replication factor, or decommissioning never ends.
apiVersion: plimsoll.io/v1alpha1
kind: Scaler
metadata: {name: datanode}
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: datanode}
  replicas: 5
  hooks:
    preScaleDown: [{name: decommission, timeoutSeconds: 43200, job: {cronJobName: hdfs-exclude}}]
    postScaleDown: [{name: clear, job: {cronJobName: hdfs-include}}]
    abort: [{name: recommission, job: {cronJobName: hdfs-include}}]
---
apiVersion: v1
kind: List
items:
  - &hook
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: hdfs-exclude, labels: &consent {plimsoll.io/scaler-hooks: "true"}}
    spec:
      schedule: "@yearly"
      suspend: true
      jobTemplate:
        spec:
          template:
            spec:
              restartPolicy: Never
              volumes: [{name: hosts, persistentVolumeClaim: {claimName: hdfs-hosts}}]
              containers:
                - name: hook
                  image: your-hadoop-image-with-the-clusters-configuration
                  volumeMounts: [{name: hosts, mountPath: /hosts}]
                  command:
                    - sh
                    - -euc
                    - |
                      pods=""
                      [ "$SCALER_SOURCE" = hdfs-include ] || pods=$(echo "$SCALER_PODS" | tr , ' ')
                      for pod in $pods; do echo "$pod.datanode"; done > /hosts/exclude
                      hdfs dfsadmin -refreshNodes
                      for pod in $pods; do
                        until hdfs dfsadmin -report | grep -A2 "^Hostname: $pod\." | grep -q Decommissioned; do sleep 30; done
                      done
  - {<<: *hook, metadata: {name: hdfs-include, labels: *consent}}
