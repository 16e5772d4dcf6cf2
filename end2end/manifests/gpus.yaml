# Three nodes of two H100s under GPU Operator, and a small model that holds a whole card for each pod.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: gpu-operator}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: ml}}
  - apiVersion: nvidia.com/v1
    kind: ClusterPolicy
    metadata: {name: cluster-policy}
    spec: {migManager: {enabled: true, config: {default: all-disabled}}}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: default-mig-parted-config, namespace: gpu-operator}
    data:
      config.yaml: |
        version: v1
        mig-configs:
          all-disabled: [{devices: all, mig-enabled: false}]
          all-1g.10gb: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 7}}]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: nvidia-mig-manager, namespace: gpu-operator}
    spec:
      selector: {matchLabels: {app: nvidia-mig-manager}}
      template:
        metadata: {labels: {app: nvidia-mig-manager}}
        spec:
          nodeSelector: {karpenter.sh/nodepool: gpu}
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers: [{name: nvidia-mig-manager, image: mig-manager}]
          volumes: [{name: mig-parted-config, configMap: {name: default-mig-parted-config}}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-a
      labels: &labels
        karpenter.sh/nodepool: gpu
        node.kubernetes.io/instance-type: p5.48xlarge
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
        nvidia.com/gpu.count: "2"
        nvidia.com/mig.strategy: mixed
        nvidia.com/mig.config: all-disabled
        nvidia.com/mig.config.state: success
    spec: &spec {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
    status: &status
      allocatable: {cpu: "32", memory: 256Gi, pods: "110", nvidia.com/gpu: "2"}
      conditions: [{type: Ready, status: "True"}]
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-b, labels: *labels}, spec: *spec, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-c, labels: *labels}, spec: *spec, status: *status}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: embed, namespace: ml}
    spec:
      replicas: 2
      selector: {matchLabels: {app: embed}}
      template:
        metadata: {labels: {app: embed}}
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers:
            - name: server
              image: embed
              resources: {requests: {cpu: 110m, memory: 128Mi}, limits: {nvidia.com/gpu: 1}}
