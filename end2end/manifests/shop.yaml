apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, mesh: "true"}}
    spec:
      runtimeClassName: sandboxed
      initContainers:
        - name: migrate
          image: migrate
          resources: {requests: {cpu: 500m, memory: 64Mi}}
        - name: logs
          image: logs
          restartPolicy: Always
          resources: {requests: {cpu: 200m, memory: 256Mi}}
      containers:
        - name: app
          image: web
          args: [--token=hunter2]
          env: [{name: DATABASE_PASSWORD, value: hunter2}]
          resources: {requests: {cpu: "1", memory: 2Gi}, limits: {memory: 2Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache, namespace: shop}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers:
        - name: cache
          image: cache
          resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
        - name: api
          image: api
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 600m}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: api, namespace: shop}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  maxReplicas: 4
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger, namespace: shop}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      containers:
        - name: jvm
          image: ledger
          env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1g -Dpassword=hunter2}]
          resources: {requests: {cpu: 2500m, memory: 3Gi}, limits: {cpu: 2500m, memory: 3Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fresh, namespace: shop}
spec:
  selector: {matchLabels: {app: fresh}}
  template:
    metadata: {labels: {app: fresh}}
    spec:
      containers:
        - name: app
          image: fresh
          resources: {requests: {cpu: 300m, memory: 300Mi}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: backoffice}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: agent, image: agent, resources: {requests: {memory: 1Gi}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: backoffice}
spec:
  schedule: 0 3 * * *
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: report, resources: {requests: {cpu: "2", memory: 2Gi}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: ping, namespace: backoffice}
spec:
  schedule: 0 4 * * *
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: ping, image: ping}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: import, namespace: backoffice}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: import, image: import}]
---
apiVersion: v1
kind: Pod
metadata: {name: toolbox, namespace: backoffice}
spec:
  containers: [{name: shell, image: shell}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: canary-template, namespace: backoffice}
spec:
  replicas: 0
  selector: {matchLabels: {app: canary-template}}
  template:
    metadata: {labels: {app: canary-template}}
    spec:
      containers: [{name: app, image: canary}]
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: canary, namespace: backoffice}
spec:
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: canary-template}
---
apiVersion: example.com/v1
kind: Broker
metadata: {name: events, namespace: backoffice}
spec: {password: hunter2}
