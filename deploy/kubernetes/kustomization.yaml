# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - config.yaml
  - workers.yaml
  - backup.yaml
  - server.yaml
images:
  - name: golem-daimon
    # newName: where you pushed it
    newTag: 0.3.0
