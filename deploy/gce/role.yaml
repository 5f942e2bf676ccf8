# gcloud iam roles create nodetide --project PROJECT --file role.yaml
#
# With `service_account`, also grant roles/iam.serviceAccountUser on that account alone.
title: nodetide
description: Creates and deletes a batch cluster's nodes
stage: GA
includedPermissions:
  - compute.acceleratorTypes.list
  - compute.disks.create
  - compute.disks.delete
  - compute.disks.list
  - compute.disks.setLabels
  - compute.images.get
  - compute.images.getFromFamily
  - compute.images.useReadOnly
  - compute.instances.create
  - compute.instances.delete
  - compute.instances.get
  - compute.instances.getSerialPortOutput
  - compute.instances.list
  - compute.instances.setLabels
  - compute.instances.setMetadata
  - compute.instances.setServiceAccount
  - compute.instances.setTags
  - compute.machineTypes.list
  - compute.regions.get
  - compute.resourcePolicies.use # only with `placement_group`
  - compute.subnetworks.get
  - compute.subnetworks.use
  - compute.subnetworks.useExternalIp # only with `public_ip`
  - compute.zoneOperations.get
