{{/*
A pod's template. It takes a dict of:
  root, component
  values         the component's part of the values
  env            variables that only this component has
  container      more fields of the container, as YAML
  restartPolicy  for a Job
  annotations    defaults for the pod's
*/}}
{{- define "fairhead.pod" -}}
{{- $all := .root.Values -}}
metadata:
  labels:
    {{- include "fairhead.selector" (list .root .component) | nindent 4 }}
    {{- with .values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with merge dict (.values.podAnnotations | default dict) (.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: {{ .restartPolicy | default "Always" }}
  terminationGracePeriodSeconds: {{ $all.terminationGracePeriodSeconds }}
  # Or a Service named fairhead-listen would set FAIRHEAD_LISTEN_PORT to its URL.
  enableServiceLinks: false
  automountServiceAccountToken: false
  # So that process 1 is Kubernetes' own, which reaps what a killed training process leaves behind.
  shareProcessNamespace: true
  securityContext: {{- toYaml $all.podSecurityContext | nindent 4 }}
  {{- $placement := pick .values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "runtimeClassName" }}
  {{- range $field, $value := merge $placement (pick $all "imagePullSecrets" "serviceAccountName") }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  containers:
    - name: fairhead
      image: {{ print $all.image.repository ":" ($all.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $all.image.pullPolicy }}
      {{- .container | nindent 6 }}
      workingDir: /data
      env: {{- include "fairhead.env" . | trim | nindent 8 }}
      {{- with $all.envFrom }}
      envFrom: {{- toYaml . | nindent 8 }}
      {{- end }}
      resources: {{- toYaml .values.resources | nindent 8 }}
      securityContext: {{- toYaml $all.securityContext | nindent 8 }}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        - {name: shm, mountPath: /dev/shm}
        {{- with $all.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - {name: data, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    # A container's own holds 64 MiB, and torch passes tensors between processes through it.
    - {name: shm, emptyDir: {medium: Memory}}
    {{- with $all.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "fairhead.env" -}}
{{- $all := .root.Values }}
{{- $secret := dict
  "FAIRHEAD_DATABASE_URL" $all.secrets.databaseUrl
  "FAIRHEAD_BROKER_URL" $all.secrets.brokerUrl
}}
{{- if eq .component "api" }}
{{- $optional := not (or $all.workers.cpu.maxExtra $all.workers.gpu.maxExtra) }}
{{- $_ := set $secret "FAIRHEAD_METRICS_TOKEN" (merge (dict "optional" $optional) $all.secrets.metricsToken) }}
{{- end }}
{{- $fixed := merge (.env | default dict) (dict
  "FAIRHEAD_STORAGE_URL" $all.storageUrl
  "FAIRHEAD_DATA_DIR" "/data"
  "FAIRHEAD_REQUIRE_KEYS" "true"
) }}
{{- /* The root is read-only, and a user id that a cluster chooses has no name or home. */}}
{{- $defaults := dict
  "HOME" "/data"
  "USER" "fairhead"
  "HF_HOME" "/data/huggingface"
  "FAIRHEAD_LISTEN_HOST" "0.0.0.0"
  "FORWARDED_ALLOW_IPS" "*"
}}
{{- range $name, $reference := $secret }}
- name: {{ $name }}
  valueFrom: {secretKeyRef: {{ toJson $reference }}}
{{- end }}
{{- if not (hasKey $all.settings "OMP_NUM_THREADS") }}
# Or torch would start a thread for each of the node's cores.
- name: OMP_NUM_THREADS
  valueFrom: {resourceFieldRef: {resource: requests.cpu}}
{{- end }}
{{- range $name, $value := $all.settings }}
{{- if or (hasKey $secret $name) (hasKey $fixed $name) }}
{{- fail (print "settings." $name " is not allowed: the chart sets it from other values.") }}
{{- end }}
{{- $_ := set $defaults $name $value }}
{{- end }}
{{- range $name, $value := merge $fixed $defaults }}
{{- if not (kindIs "invalid" $value) }}
- name: {{ $name | quote }}
  value: {{ include "fairhead.text" $value | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Helm would print a large number as 1e+10, and Kubernetes would expand $(NAME). */}}
{{- define "fairhead.text" -}}
{{- if kindIs "string" . }}{{ replace "$" "$$" . }}
{{- else if kindIs "slice" . }}{{ join "," . | replace "$" "$$" }}
{{- else }}{{ toJson . | replace "$" "$$" }}
{{- end }}
{{- end }}
