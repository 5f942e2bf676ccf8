{{- with .Values.persistence }}
{{- if and .enabled (not .existingClaim) }}
{{- if and (gt (int $.Values.replicas) 1) (ne .accessMode "ReadWriteMany") }}
{{- fail "more than one replica needs persistence.accessMode=ReadWriteMany" }}
{{- end }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "nodetide.metadata" $ | nindent 2 }}
  # Instances outlive an uninstall, so the journal that knows them does too.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [{{ .accessMode | quote }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size | quote }}}
{{- end }}
{{- end }}
