apiVersion: v2
name: nodetide
description: Grows and shrinks a batch cluster's pool of cloud nodes under hard caps
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
