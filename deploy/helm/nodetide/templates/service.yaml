apiVersion: v1
kind: Service
metadata: {{- include "nodetide.metadata" . | nindent 2 }}
spec:
  selector: {{- include "nodetide.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8989, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodetide.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.serviceMonitor.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "nodetide.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval | quote }}
      authorization:
        credentials: {name: {{ required "a ServiceMonitor needs tokenSecret" .Values.tokenSecret | quote }}, key: token}
{{- end }}
