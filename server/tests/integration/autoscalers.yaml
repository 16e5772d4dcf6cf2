# What Karpenter and Cluster Autoscaler would write.
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: main-abcde, labels: {karpenter.sh/nodepool: main}}
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: []
---
apiVersion: v1
kind: Event
metadata: {name: blocked}
involvedObject: {kind: Node, name: node-0}
reason: DisruptionBlocked
message: A budget prevents evictions
source: {component: karpenter}
lastTimestamp: "2026-01-01T00:00:00Z"
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-status, namespace: kube-system}
data:
  status: |
    time: 2026-08-21 10:00:00.123456789 +0000 UTC
    autoscalerStatus: Running
    nodeGroups:
      - name: eks-main
        health: {status: Healthy, cloudProviderTarget: 3, minSize: 1, maxSize: 9}
        scaleUp: {status: Backoff, backoffInfo: {errorMessage: out of capacity}}
        scaleDown: {status: NoCandidates}
