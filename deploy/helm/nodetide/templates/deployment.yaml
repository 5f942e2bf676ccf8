{{- $name := include "nodetide.name" . }}
{{- $tokens := dict "TOKEN_FILE" .Values.tokenSecret "ADMIN_TOKEN_FILE" .Values.adminTokenSecret }}
{{- $secrets := concat .Values.secretFiles (list .Values.tokenSecret .Values.adminTokenSecret) | compact | uniq }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "nodetide.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  # A new pod is not Ready until the old one gives up the Lease, so the old one must not wait for that.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
  selector:
    matchLabels: {{- include "nodetide.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nodetide.labels" . | nindent 8 }}
        {{- range $key, $value := .Values.podLabels }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
      annotations:
        checksum/config: {{ list .Values.config .Values.files | toJson | sha256sum | quote }}
        {{- range $key, $value := .Values.podAnnotations }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name | quote }}
      # Operations in flight get 25 s, and giving up the Lease 5 s.
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodetide
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args: [run, --config, /etc/nodetide/nodetide.toml]
          env:
            # Below the volume's root, which is not ours to make private.
            - {name: NODETIDE__STATE_DIR, value: /var/lib/nodetide/state}
            - {name: NODETIDE__HTTP__LISTEN, value: "0.0.0.0:8989"}
            {{- with include "nodetide.gate" . }}
            - {name: NODETIDE__CLUSTER__SCHEDULING_GATE, value: {{ quote . }}}
            {{- end }}
            {{- range $key, $secret := $tokens }}
            {{- if $secret }}
            - {name: NODETIDE__HTTP__{{ $key }}, value: {{ printf "/etc/nodetide-secrets/%s/token" $secret | quote }}}
            {{- end }}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: 8989}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nodetide, readOnly: true}
            - {name: state, mountPath: /var/lib/nodetide}
            - {name: tmp, mountPath: /tmp}
            {{- range $index, $secret := $secrets }}
            - {name: secret-{{ $index }}, mountPath: {{ printf "/etc/nodetide-secrets/%s" $secret | quote }}, readOnly: true}
            {{- end }}
      volumes:
        # Executable, for an exec driver's script.
        - {name: config, configMap: {name: {{ $name | quote }}, defaultMode: 365}}
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
        {{- if .Values.persistence.enabled }}
        - {name: state, persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}}
        {{- else }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- range $index, $secret := $secrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
