apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodetide.metadata" . | nindent 2 }}
data: {{- toYaml (merge (dict "nodetide.toml" .Values.config) .Values.files) | nindent 2 }}
