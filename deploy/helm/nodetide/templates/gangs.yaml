{{- with $version := include "nodetide.policyVersion" $ }}
{{- $name := printf "%s.%s" (include "nodetide.name" $) $.Release.Namespace }}
{{- $gate := include "nodetide.gate" $ | toJson }}
{{- $taintKeys := list }}
{{- range dig "cluster" "taints" (list "nodetide=batch:NoSchedule") ($.Values.config | fromToml) }}
{{- $taintKeys = append $taintKeys (regexFind "^[^=:]*" .) }}
{{- end }}
# A pod does not show its Job's labels, so an all-or-nothing Job passes this one on.
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ printf "label-pods.%s" $name | quote }}
  labels: {{- include "nodetide.labels" $ | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {nodetide/all-or-nothing: "true"}}
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.spec.template.metadata) && has(object.spec.template.metadata.labels)
          ? [JSONPatch{op: "add", path: "/spec/template/metadata/labels/nodetide~1all-or-nothing", value: "true"}]
          : [JSONPatch{op: "add", path: "/spec/template/metadata/labels", value: {"nodetide/all-or-nothing": "true"}}]
---
# A gate can be given to a pod only as it is created.
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ printf "gate-pods.%s" $name | quote }}
  labels: {{- include "nodetide.labels" $ | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions:
    - name: is-of-a-gang
      expression: >-
        object.metadata.?labels["nodetide/all-or-nothing"].orValue("") == "true"
        || object.metadata.?labels["jobset.sigs.k8s.io/jobset-name"].hasValue()
        || object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion.startsWith("kubeflow.org/")
             && owner.kind in ["PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"])
    - name: has-not-opted-out
      expression: object.metadata.?labels["nodetide/all-or-nothing"].orValue("") != "false"
    - name: no-other-tool-keeps-the-gang-together
      expression: >-
        object.spec.?schedulerName.orValue("default-scheduler") == "default-scheduler"
        && !object.metadata.?labels["scheduling.x-k8s.io/pod-group"].hasValue()
        && !object.metadata.?annotations.orValue({}).exists(key, key.endsWith("/consume-provisioning-request"))
    - name: may-run-in-this-pool
      expression: >-
        object.spec.?nodeName.orValue("") == "" && {{ toJson $taintKeys }}.all(key,
          object.spec.?tolerations.orValue([]).exists(toleration, toleration.?key.orValue("") in ["", key]))
    - name: lacks-the-gate
      expression: >-
        !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == {{ $gate }})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.spec.schedulingGates)
          ? [JSONPatch{op: "add", path: "/spec/schedulingGates/-", value: {"name": {{ $gate }}}}]
          : [JSONPatch{op: "add", path: "/spec/schedulingGates", value: [{"name": {{ $gate }}}]}]
{{- range list "label-pods" "gate-pods" }}
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ printf "%s.%s" . $name | quote }}
  labels: {{- include "nodetide.labels" $ | nindent 4 }}
spec:
  policyName: {{ printf "%s.%s" . $name | quote }}
{{- end }}
---
# RBAC cannot limit a patch to the gates, and the right to patch pods would otherwise let nodetide swap any pod's image.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ printf "only-gates.%s" $name | quote }}
  labels: {{- include "nodetide.labels" $ | nindent 4 }}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}]
  matchConditions:
    - name: is-nodetide
      expression: >-
        request.userInfo.username == {{ printf "system:serviceaccount:%s:%s" $.Release.Namespace (include "nodetide.name" $) | toJson }}
  validations:
    - message: nodetide may not change a pod's containers, labels or annotations
      expression: >-
        object.spec.containers == oldObject.spec.containers
        && object.spec.?initContainers == oldObject.spec.?initContainers
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?annotations == oldObject.metadata.?annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ printf "only-gates.%s" $name | quote }}
  labels: {{- include "nodetide.labels" $ | nindent 4 }}
spec:
  policyName: {{ printf "only-gates.%s" $name | quote }}
  validationActions: [Deny]
{{- end }}
