# The text of nodetide's config: pass --set-file config=nodetide.toml. The chart sets state_dir, http.listen and the
# token files itself. Put no secret here.
config: ""
# Files that the config names, such as a catalog or a boot script: --set-file 'files.boot\.sh=boot.sh'
files: {}

image:
  repository: nodetide  # where you pushed the image
  tag: ""               # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs a ReadWriteMany volume. The others wait for the Lease, and are not Ready meanwhile.
replicas: 1

# Keeps a gang's pods from the default scheduler until all of them have room, so that no gang half starts. It has no
# effect on a cluster that does not serve MutatingAdmissionPolicies.
gateGangs: true

persistence:
  enabled: true  # without it, spend and history end with the pod
  existingClaim: ""
  storageClass: ""  # default: the cluster's, which a new EKS cluster does not have
  accessMode: ReadWriteOnce
  size: 1Gi

# Names of Secrets that you made, each with the key `token`. Without the first, only the probes answer.
tokenSecret: ""
adminTokenSecret: ""
# Cloud credentials, unless the service account has a cloud identity.
envFrom: []      # such as [{secretRef: {name: aws}}]
env: []
secretFiles: []  # names of Secrets, each mounted at /etc/nodetide-secrets/NAME

serviceAccount:
  annotations: {}
podLabels: {}  # AKS workload identity needs azure.workload.identity/use: "true"
podAnnotations: {}

serviceMonitor:
  enabled: false  # needs tokenSecret
  interval: 30s
  labels: {}

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

priorityClassName: ""  # set one if batch pods could preempt it
nodeSelector: {}
tolerations: []
# It keeps off the nodes that it buys.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: nodetide/size, operator: DoesNotExist}
