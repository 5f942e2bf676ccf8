# Helm values for EKS. The pod gets its AWS role from an EKS Pod Identity association, which needs no value here.
image:
  repository: 111122223333.dkr.ecr.eu-west-1.amazonaws.com/nodetide
  tag: latest
# New EKS clusters have no default storage class, so name one. It needs the EBS CSI add-on.
persistence:
  storageClass: gp2
# So that a batch pod never preempts it.
priorityClassName: system-cluster-critical
