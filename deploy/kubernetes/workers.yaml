# One workload for each role, so that each scales alone:
#
#   kubectl scale deployment/daimon-affect --replicas 4
#
# It is one List so that the later ones can share what the first spells out.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: daimon-affect
    spec:
      replicas: 2
      # Each journals its settings, so an old and a new one must never run at once.
      strategy: {type: Recreate}
      selector:
        matchLabels: &affect {app.kubernetes.io/name: daimon, app.kubernetes.io/component: affect}
      template:
        metadata:
          labels: *affect
          annotations: &scraped {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
        spec:
          # A worker drains for up to 20 seconds and takes up to 10 more to leave.
          terminationGracePeriodSeconds: 40
          automountServiceAccountToken: false
          # Service links would add DAIMON_* variables of their own.
          enableServiceLinks: false
          securityContext: &user
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - &settings {name: settings, configMap: {name: daimon-settings}}
            - &tmp {name: tmp, emptyDir: {}}
          containers:
            - name: worker
              image: golem-daimon:0.3.0
              args: [worker, affect]
              envFrom: &environment
                - configMapRef: {name: daimon}
                - secretRef: {name: daimon}
              ports: &ports
                - {name: metrics, containerPort: 9464}
              volumeMounts:
                - &at-settings {name: settings, mountPath: /etc/daimon, readOnly: true}
                - &at-tmp {name: tmp, mountPath: /tmp}
              resources: &large
                requests: {cpu: 500m, memory: 512Mi}
                limits: {cpu: "2", memory: 2Gi}
              # Five minutes of patience, since a long restore must not be cut short.
              livenessProbe: &alive
                httpGet: {path: /healthz, port: metrics}
                periodSeconds: 30
                timeoutSeconds: 10
                failureThreshold: 10
              readinessProbe: &ready
                httpGet: {path: /readyz, port: metrics}
                periodSeconds: 5
                timeoutSeconds: 5
              securityContext: &confined
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}

  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: daimon-materializer
    spec:
      replicas: 1
      selector:
        matchLabels: &materializer {app.kubernetes.io/name: daimon, app.kubernetes.io/component: materializer}
      template:
        metadata: {labels: *materializer, annotations: *scraped}
        spec:
          terminationGracePeriodSeconds: 40
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          volumes: [*settings, *tmp, {name: data, persistentVolumeClaim: {claimName: daimon-data}}]
          containers:
            - name: worker
              image: golem-daimon:0.3.0
              args: [worker, materializer]
              envFrom: *environment
              ports: *ports
              volumeMounts: [*at-settings, *at-tmp, {name: data, mountPath: /data}]
              resources: *large
              livenessProbe: *alive
              readinessProbe: *ready
              securityContext: *confined

  # Each replica keeps the model and its cache of vectors, an SQLite file, on a disk of its own.
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: daimon-retrieval
    spec:
      replicas: 2
      serviceName: daimon-retrieval
      podManagementPolicy: Parallel
      selector:
        matchLabels: &retrieval {app.kubernetes.io/name: daimon, app.kubernetes.io/component: retrieval}
      template:
        metadata: {labels: *retrieval, annotations: *scraped}
        spec:
          terminationGracePeriodSeconds: 40
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          volumes: [*settings, *tmp]
          containers:
            - name: worker
              image: golem-daimon:0.3.0
              args: [worker, retrieval]
              envFrom: *environment
              env: [{name: DAIMON_DATA, value: /cache}]
              ports: *ports
              volumeMounts: [*at-settings, *at-tmp, {name: cache, mountPath: /cache}]
              resources: *large
              livenessProbe: *alive
              readinessProbe: *ready
              securityContext: *confined
      volumeClaimTemplates:
        - metadata: {name: cache}
          spec:
            accessModes: [ReadWriteOnce]
            resources:
              requests: {storage: 5Gi}

  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: daimon-notifier
    spec:
      replicas: 1
      selector:
        matchLabels: &notifier {app.kubernetes.io/name: daimon, app.kubernetes.io/component: notifier}
      template:
        metadata: {labels: *notifier, annotations: *scraped}
        spec:
          terminationGracePeriodSeconds: 40
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          volumes: [*settings, *tmp]
          containers:
            - name: worker
              image: golem-daimon:0.3.0
              args: [worker, notifier]
              envFrom: *environment
              ports: *ports
              volumeMounts: [*at-settings, *at-tmp]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {cpu: "2", memory: 1Gi}
              livenessProbe: *alive
              readinessProbe: *ready
              securityContext: *confined
