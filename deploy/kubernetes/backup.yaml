# A nightly export, which replaces the last one only once it is whole. Copy it off the cluster.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: daimon-backup
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: settings, configMap: {name: daimon-settings}}
            - {name: tmp, emptyDir: {}}
            - {name: backups, persistentVolumeClaim: {claimName: daimon-backups}}
          containers:
            - name: backup
              image: golem-daimon:0.3.0
              args: [export, /backups/journal.jsonl.gz]
              # It may have to repeat retrieval's latest recalls, with the model.
              env: [{name: DAIMON_DATA, value: /tmp/data}, {name: HF_HOME, value: /tmp/models}]
              envFrom:
                - configMapRef: {name: daimon}
                - secretRef: {name: daimon}
              volumeMounts:
                - {name: settings, mountPath: /etc/daimon, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: backups, mountPath: /backups}
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {cpu: "2", memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: daimon-backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
