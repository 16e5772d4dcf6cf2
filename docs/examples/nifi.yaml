# Disconnects, offloads and deletes each leaving NiFi node. That takes a token and a node id from earlier answers, so it
# is a Job. The Secret nifi-admin has username, password and ca.crt. Use any image with sh, curl and jq.
apiVersion: plimsoll.io/v1alpha1
kind: Scaler
metadata: {name: nifi}
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: nifi}
  replicas: 3
  hooks:
    preScaleDown: [{name: offload, timeoutSeconds: 3600, job: {cronJobName: nifi-offload}}]
    postScaleDown: [{name: forget, job: {cronJobName: nifi-forget}}]
    abort: [{name: reconnect, job: {cronJobName: nifi-reconnect}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nifi-hooks}
data:
  hook.sh: |
    set -eu
    # Ordinal 0 stays.
    api() { path=$1; shift; curl -fsS --cacert /admin/ca.crt "https://nifi-0.nifi:8443/nifi-api$path" "$@"; }
    token=$(api /access/token --data-urlencode username@/admin/username --data-urlencode password@/admin/password)
    ask() { api "$@" -H "Authorization: Bearer $token" -H "Content-Type: application/json"; }
    status() { ask "/controller/cluster/nodes/$id" | jq -r .node.status; }
    move() {
      ask "/controller/cluster/nodes/$id" -X PUT -d "{\"node\":{\"nodeId\":\"$id\",\"status\":\"$1\"}}"
      until [ "$(status)" = "$2" ]; do sleep 5; done
    }
    for pod in $(echo "$SCALER_PODS" | tr , ' '); do
      nodes=$(ask /controller/cluster)
      id=$(echo "$nodes" | jq -r --arg pod "$pod." '.cluster.nodes[] | select(.address | startswith($pod)).nodeId')
      [ -n "$id" ] || continue
      case $1-$(status) in
        offload-OFFLOADED | reconnect-CONNECTED) ;;
        offload-CONNECTED) move DISCONNECTING DISCONNECTED && move OFFLOADING OFFLOADED ;;
        offload-*) move OFFLOADING OFFLOADED ;;
        reconnect-*) move CONNECTING CONNECTED ;;
        forget-*) ask "/controller/cluster/nodes/$id" -X DELETE ;;
      esac
    done
---
apiVersion: v1
kind: List
items:
  - &hook
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nifi-offload, labels: &consent {plimsoll.io/scaler-hooks: "true"}}
    spec:
      schedule: "@yearly"
      suspend: true
      jobTemplate:
        spec:
          template:
            spec:
              restartPolicy: Never
              volumes:
                - {name: admin, secret: {secretName: nifi-admin}}
                - {name: hooks, configMap: {name: nifi-hooks}}
              containers:
                - name: hook
                  image: your-image-with-curl-and-jq
                  command: [sh, -c, 'sh /hooks/hook.sh "${SCALER_SOURCE#nifi-}"']
                  volumeMounts: [{name: admin, mountPath: /admin}, {name: hooks, mountPath: /hooks}]
  - {<<: *hook, metadata: {name: nifi-forget, labels: *consent}}
  - {<<: *hook, metadata: {name: nifi-reconnect, labels: *consent}}
